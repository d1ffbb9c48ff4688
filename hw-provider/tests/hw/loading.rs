//! Finding the library and its ABI, and starting it.

use std::{env, fs, path::Path, process::Command};

use urma_hw_provider::{Abi, HwProvider};
use urma_provider_api::*;

use crate::fake::{Bench, Fake, assert_fails};

#[test]
fn measured_size_decides_the_abi_and_its_layouts() {
    for &abi in Abi::ALL {
        let Bench {
            fake,
            provider,
            context,
            jfc,
            ..
        } = Bench::over(Fake::new(abi));
        assert_eq!((provider.abi(), provider.library()), (abi, &*fake.path));

        let device = &provider.devices().unwrap()[0];
        assert_eq!((&*device.name, device.eids[0].index), ("fake0", 3));
        let attr = provider.query_device(device).unwrap();
        assert_eq!(
            (attr.cap.max_eid_cnt, attr.ports[0].state),
            (9, PortState::Active)
        );

        let mut remote = RJetty::new(JettyId::default(), TargetType::Jetty, TransMode::Um);
        remote.token_policy = TokenPolicy::PlainText;
        let target = context.import_jetty(&remote, Some(Token(5))).unwrap();
        assert_eq!(fake.notes(), ["import_jetty tp_type=2 policy=1 token=5"]);
        assert_eq!((target.tpn, target.remote.order_type), (77, OrderType::No));

        let lacks = if abi == Abi::V25_12 {
            "25.12 ABI has no urma_get_jfc_opt"
        } else {
            "failed"
        };
        assert_fails(
            context.get_jfc_opt(jfc, Opt::JFC_DEPTH),
            Status::EINVAL,
            lacks,
        );
    }
}

#[test]
fn missing_library_is_named() {
    let result = HwProvider::load(Some(Path::new("/nonexistent/liburma.so.0")));
    assert_fails(result, Status::ENODEV, "/nonexistent/liburma.so.0");
}

#[test]
fn devices_are_listed_by_name() {
    let fake = Fake::build(Abi::Current, &["-DDEVICES=2"], "");
    let provider = fake.load().unwrap();
    provider.init(&InitAttr::default()).unwrap();
    let names = provider.devices().unwrap().into_iter().map(|it| it.name);
    assert_eq!(names.collect::<Vec<_>>(), ["another", "fake0"]);
}

#[test]
fn provider_plug_in_is_explained() {
    let (liburma, folder) = (Fake::new(Abi::Current), tempfile::tempdir().unwrap());
    let registers = "int urma_register_provider_ops(void *);
        __attribute__((constructor)) static void load(void) { urma_register_provider_ops(0); }";
    let beside = format!("-L{}", liburma.path.parent().unwrap().display());
    let found = format!("-Wl,--no-as-needed,{}", liburma.path.display());
    for (name, source, flags) in [
        ("found", registers, &[&*found][..]),
        ("unlinked", registers, &[]),
        ("linked", registers, &[&*beside, "-l:liburma.so.0"]),
        ("late", "int looks_liburma_up_itself;", &[]),
    ] {
        fs::write(folder.path().join("plug_in.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "plug_in.c", "-o", name]);
        assert!(
            cc.args(flags)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let loaded = HwProvider::load(Some(&folder.path().join(name)));
        assert_fails(loaded, Status::EINVAL, "a provider plug-in, which liburma");
    }
}

#[test]
fn missing_function_is_named() {
    let without = |name| Fake::build(Abi::Current, &[], name).load();
    assert_fails(
        without("urma_flush_jfs"),
        Status::EINVAL,
        "not export urma_flush_jfs",
    );
    assert_fails(
        without("urma_put_rjetty"),
        Status::EINVAL,
        "as in current, but it does not export urma_put_rjetty",
    );
}

#[test]
fn library_without_a_device_is_stopped_again() {
    let fake = Fake::build(Abi::Current, &["-DDEVICES=0"], "");
    assert_fails(fake.load(), Status::ENODEV, "liburma.so.0 lists no device");
    assert_eq!(fake.notes(), ["init", "uninit"]);
}

#[test]
fn unknown_size_is_refused() {
    let fake = Fake::build(Abi::Current, &["-DATTR_SIZE=512"], "");
    assert_fails(
        fake.load(),
        Status::EINVAL,
        "unknown ABI: its urma_device_attr_t has 512 bytes",
    );
}

#[test]
fn snapshot_with_wide_import_flags_is_refused_at_its_first_jetty() {
    let bench = Bench::over(Fake::build(Abi::Current, &["-DRJETTY_SIZE=72"], ""));
    let jetty = bench
        .context
        .create_jetty(&bench.jetty_cfg(TransMode::Rm, 1));
    assert_fails(jetty, Status::EINVAL, "urma_rjetty_t has 72 bytes");
    assert_eq!(bench.fake.notes(), ["delete_jetty"]);
}

#[test]
fn two_providers_share_one_initialisation() {
    let fake = Fake::new(Abi::Current);
    let (first, second) = (fake.load().unwrap(), fake.load().unwrap());
    fake.notes();
    first.init(&InitAttr::default()).unwrap();
    second.init(&InitAttr::default()).unwrap();
    assert_fails(first.init(&InitAttr::default()), Status::EEXIST, "already");
    first.uninit().unwrap();
    first.uninit().unwrap();
    assert_fails(first.devices(), Status::ENODEV, "not initialised");
    assert_eq!(fake.notes(), ["init"]);
    second.uninit().unwrap();
    assert_eq!(fake.notes(), ["uninit"]);
}

#[test]
fn failures_keep_the_librarys_errno_and_never_an_old_one() {
    let bench = Bench::new();
    let device = &bench.provider.devices().unwrap()[0];
    assert_fails(
        bench.provider.create_context(device, 0),
        Status::EIO,
        "urma_create_context",
    );
    assert_fails(
        bench.context.create_jfc(&JfcCfg::new(0)),
        Status::FAIL,
        "urma_create_jfc",
    );
}

#[test]
#[ignore = "needs upstream's liburma, with no provider beside it, in $URMA_UPSTREAM_LIBRARY"]
fn upstream_library_without_a_provider_says_so() {
    let path = env::var("URMA_UPSTREAM_LIBRARY").expect("URMA_UPSTREAM_LIBRARY is not set");
    let result = HwProvider::load(Some(Path::new(&path)));
    assert_fails(result, Status::FAIL, &format!("urma_init failed in {path}"));
}
