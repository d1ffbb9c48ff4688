# shellcheck shell=sh
# A user's script for this release, with each command, flag, variable and fault. It runs under
# `sh -eux` in an empty folder. Never edit it.

fails() { if "$@" 2>error; then return 1; fi; }

urma --version | grep '^urma '
urma devices --provider auto --library /no/liburma.so | grep /no/liburma.so
fails env URMA_PROVIDER=hw URMA_LIBRARY=/no/liburma.so urma devices
grep /no/liburma.so error
export URMA_PROVIDER=soft

urma devices --json --addr 127.0.0.8,127.0.0.9 | grep '"127.0.0.9"'
SOFT_URMA_ADDR=lo urma devices | grep 127.0.0.1
urma devices --profile full >full
urma devices --profile udma >udma
fails cmp full udma
SOFT_URMA_PROFILE=udma urma devices | cmp - udma
fails env SOFT_URMA_PORT_BASE=1 urma devices

for faults in loss=5%,dup=1%,reorder=2%,corrupt=0.1%,seed=7 delay=200us,jitter=1ms,rate=100mbit \
    partition=1s+500ms,partition=1min@127.0.0.2 port_down=1s+500ms,fatal=2s,rnr=3 \
    fail=send:1:LOC_LEN_ERR,fail=read:2:ACK_TIMEOUT_ERR,fail=atomic:3:LOC_ACCESS_ERR,fail=recv:4:LOC_LEN_ERR; do
    urma devices --faults $faults >/dev/null
done
fails env SOFT_URMA_LOG=warn,soft_urma=debug SOFT_URMA_FAULTS=fail=write:1:REM_ACCESS_ABORT_ERR urma perf write_lat
grep 'WARN.*REM_ACCESS_ABORT_ERR' error

for test in send_lat write_lat read_lat atomic_lat send_bw write_bw read_bw atomic_bw; do
    urma perf $test --iters 2 --json | grep "\"test\":\"$test\""
done
urma perf write_bw --size 1K..2K --duration 0.01 --jetties 2 --json | grep '"size":2048'
urma perf send_lat --size 8,4K --iters 2 --port-base 24576 --log off --pcap flag.pcap --stats flag.jsonl
SOFT_URMA_PCAP=variable.pcap SOFT_URMA_STATS=variable.jsonl urma perf read_lat --iters 2
ls flag.*.pcap variable.*.pcap
grep '"pid"' flag.jsonl
grep '"pid"' variable.jsonl

urma ping
for listener in ping perf; do
    urma $listener --listen 127.0.0.1:0 | {
        read -r line
        urma perf read_lat --iters 2 "$(echo "$line" | grep -o '127.0.0.1:[0-9]*' | head -1)"
        cat
    }
done

urma conformance --list portable '!atomic' | grep send::rm::plain
urma conformance --picks --device soft0 --time-limit 60 --junit results.xml write::rm::plain
grep '<testcase' results.xml

urma sdk --abi b081 flag
SOFT_URMA_ABI=b081 urma sdk variable
grep abi=b081 flag/lib/pkgconfig/urma.pc
cmp flag/include/urma_types.h variable/include/urma_types.h
ls flag/lib/liburma.so flag/lib/liburma.so.0

urma run -- true
fails urma run --strict -- true
urma run sh -c 'exit 3' || test $? = 3
fails urma run --via-liburma /no/liburma.so -- true
grep /no/liburma.so error
