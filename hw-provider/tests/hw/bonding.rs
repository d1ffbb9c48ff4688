//! A library that treats lists and records as upstream's bonding device does.

use urma_hw_provider::Abi;
use urma_provider_api::*;

use crate::fake::{Bench, Fake, assert_fails, send};

fn bench() -> Bench {
    Bench::over(Fake::build(
        Abi::Current,
        &[r#"-DNAME="bonding_dev_0""#],
        "",
    ))
}

fn lists(bench: &Bench) -> Vec<String> {
    let notes = bench.fake.notes().into_iter();
    notes.filter(|note| note.starts_with("list")).collect()
}

fn message(target: TargetHandle, src: &[Sge]) -> SendWr<'_> {
    SendWr::new(Op::Send { src }, Some(target), 0)
}

#[test]
fn list_is_cut_where_its_target_changes_and_where_it_is_too_long() {
    let (bench, src) = (bench(), &[Sge::new(8, 8, None)]);
    let (jetty, first) = bench.pair(TransMode::Rm, 303);
    let (_, second) = bench.pair(TransMode::Rm, 1);
    let mut wrs = vec![message(first, src); 2];
    wrs.extend([message(second, src); 300]);
    wrs.extend([message(first, src); 2]);
    assert_fails(bench.post(jetty, &wrs), Status::ENOMEM, "element 303");
    let expected = [2, 256, 44, 2].map(|count| format!("list of {count}"));
    assert_eq!(lists(&bench), expected);
}

#[test]
fn requests_before_one_that_the_device_refuses_are_posted() {
    let (bench, src) = (bench(), &[Sge::new(8, 8, None)]);
    let (jetty, target) = bench.pair(TransMode::Rm, 8);
    let seg = (bench.context).import_seg(&Seg::default(), None, &ImportSegCfg::default());
    let mut empty = message(target, src);
    empty.op = Op::Read {
        src: RemoteSge::new(8, 0, seg.unwrap().handle.into()),
        dst: &[],
    };
    let posted = bench.post(jetty, &[message(target, src), empty]);
    assert_fails(posted, Status::EINVAL, "element 1");
    assert_eq!(lists(&bench), ["list of 1"]);
}

#[test]
fn refused_receive_list_tells_how_many_were_posted() {
    let bench = bench();
    // SAFETY: the receives name no memory.
    let posted = unsafe { (bench.context).post_jfr_wr(bench.jfr, &[RecvWr::new(&[], 0); 3]) };
    assert_fails(posted, Status::ENOMEM, "element 2");
}

#[test]
fn record_names_the_callers_jetty_and_not_a_members() {
    let bench = bench();
    let (jetty, target) = bench.pair(TransMode::Rm, 8);
    bench.post(jetty, &[send(Some(target), 1)]).unwrap();
    let mut crs = [Cr::default()];
    assert_eq!(bench.context.poll_jfc(bench.jfc, &mut crs), Ok(1));
    assert_eq!(crs[0].queue, Some(QueueHandle::Jetty(jetty)));
}

#[test]
fn jfr_state_that_was_never_written_is_not_taken_for_reset() {
    let bench = bench();
    let (_, attr) = bench.context.query_jfr(bench.jfr).unwrap();
    assert_eq!(attr, JfrAttr::new(None, None));
}

#[test]
fn device_is_not_asked_for_an_event_that_is_not_there() {
    let bench = bench();
    let fd = bench.context.async_fd().unwrap();
    // SAFETY: this only sets a flag of a live descriptor.
    unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) };
    assert_fails(bench.context.get_async_event(), Status::FAIL, "no event");
}
