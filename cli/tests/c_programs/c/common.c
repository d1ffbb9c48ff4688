/* liburma_common, declared as UMDK's components declare it. */
#include <limits.h>
#include <time.h>

#include "rig.h"

struct dstring { char *string; size_t used, room; };
struct node { struct node *next; uint32_t hash; };
struct table { uint32_t count, mask; struct node **buckets; };

int ub_str_to_bool(const char *, bool *), ub_str_to_int(const char *, int *);
int ub_str_to_u8(const char *, uint8_t *), ub_str_to_u64(const char *, uint64_t *);
double get_cpu_mhz(bool);
void *ub_hugemalloc(size_t, int, void *);
int ub_hugefree(void *, size_t), memcpy_s_large_buf(void *, size_t, const void *, size_t);
unsigned long ub_find_first_bit(const unsigned long *, unsigned long);
unsigned long ub_find_next_zero_bit(const unsigned long *, unsigned long, unsigned long);
bool ub_bitmap_equal(const unsigned long *, const unsigned long *, size_t);
uint32_t ub_hash_bytes(const void *, uint32_t, uint32_t);
void ub_hmap_remove(struct table *, const struct node *);
void dstring_printf(struct dstring *, const char *, ...), dstring_put_char(struct dstring *, char);
bool dstring_chomp(struct dstring *, int);
char *dstring_pealing(struct dstring *);

static void numbers(void)
{
    uint8_t byte = 0;
    uint64_t wide = 0;
    int whole = 0;
    bool truth = false;
    CHECK(ub_str_to_u8("0xff", &byte) == 0 && byte == 255);
    CHECK(ub_str_to_u8("256", &byte) == -ERANGE && ub_str_to_u8("-1", &byte) == -EINVAL);
    CHECK(ub_str_to_u8("", &byte) == -ENOEXEC && ub_str_to_u8("1k", &byte) == -ENOEXEC && byte == 255);
    CHECK(ub_str_to_u64("18446744073709551615", &wide) == 0 && wide == UINT64_MAX);
    CHECK(ub_str_to_u64("18446744073709551616", &wide) == -EFAULT && ub_str_to_u64(NULL, &wide) == -EINVAL);
    CHECK(ub_str_to_int("-010", &whole) == 0 && whole == -8 && ub_str_to_int("2147483648", &whole) == -ERANGE);
    CHECK(ub_str_to_bool("true", &truth) == 0 && truth && ub_str_to_bool("1", &truth) == -EINVAL);
}

static void containers(void)
{
    unsigned long some[] = {0, 6}, full[] = {ULONG_MAX, 0xe}, other[] = {0, 0x16};
    CHECK(ub_find_first_bit(some, 128) == 65 && ub_find_first_bit(some, 65) == 65 && ub_find_first_bit(some, 9) == 9);
    CHECK(ub_find_next_zero_bit(full, 128, 3) == 64 && ub_find_next_zero_bit(full, 128, 65) == 68);
    CHECK(ub_bitmap_equal(some, other, 68) && !ub_bitmap_equal(some, other, 69));
    /* A published value of MurmurHash3. */
    CHECK(ub_hash_bytes("aaaa", 4, 0x9747b28c) == 0x5a97808a);

    struct node last = {NULL, 3}, first = {&last, 1}, stranger = {NULL, 1}, *buckets[] = {NULL, &first};
    struct table table = {2, 1, buckets};
    ub_hmap_remove(&table, &stranger);
    ub_hmap_remove(&table, &last);
    CHECK(table.count == 1 && buckets[1] == &first && !first.next);
}

static void text(void)
{
    struct dstring text = {0};
    dstring_put_char(&text, '>');
    /* More of each kind than there are registers. */
    dstring_printf(&text, "%d%d%d%d%d%d%s %g %g %g %g %g %g %g %g %g\n", 1, 2, 3, 4, 5, 6, "!", .1, .2, .3, .4, .5, .6,
                   .7, .8, .9);
    CHECK(dstring_chomp(&text, '\n') && !dstring_chomp(&text, '\n'));
    char *taken = dstring_pealing(&text);
    CHECK(strcmp(taken, ">123456! 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9") == 0 && !text.string && !text.used);
    free(taken);
}

int main(void)
{
    numbers();
    containers();
    text();
    char room[] = "....";
    CHECK(memcpy_s_large_buf(room, 2, "abcd", 4) == 0 && strcmp(room, "ab..") == 0);
    CHECK(!ub_hugemalloc(0, 0, NULL) && ub_hugefree(NULL, 1) == -EINVAL);
    double mhz = get_cpu_mhz(false);
    CHECK(mhz > 1 && mhz < 10000);
    return 0;
}
