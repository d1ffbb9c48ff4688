//! Choosing a provider.

use std::sync::Arc;

use urma::provider::{InitAttr, Provider, TpTypes};
use urma::soft::SoftProvider;
use urma::{Options, ProviderChoice, Request, Status, TpType, TransMode, Urma};

use crate::support::{PROCESS, Side, drop_in, hw, run, soft, soft_with};

fn options(provider: &str, library: &str) -> Options {
    let mut options = Options::default();
    options.set("URMA_PROVIDER", provider).unwrap();
    options.set("URMA_LIBRARY", library).unwrap();
    options
}

#[test]
fn auto_takes_hardware_that_has_a_device() {
    run(&options("auto", drop_in().to_str().unwrap()), |urma| {
        assert_eq!(
            (urma.provider().name(), urma.reason()),
            ("hw", "liburma has a device")
        );
    });
}

#[test]
fn auto_falls_back_to_software_and_says_why() {
    run(&options("", "/nonexistent/liburma.so"), |urma| {
        assert_eq!(urma.provider().name(), "soft");
        assert!(
            urma.reason().contains("/nonexistent/liburma.so"),
            "{}",
            urma.reason()
        );
    });
}

#[test]
fn hw_never_falls_back() {
    let _shared = PROCESS.read();
    let error = Urma::with_options(&options(" HW ", "/nonexistent/liburma.so")).unwrap_err();
    assert_eq!(error.status(), Status::ENODEV);
    assert!(
        error.reason().contains("/nonexistent/liburma.so"),
        "{error}"
    );
}

#[test]
fn a_wrong_provider_is_named_and_changes_nothing() {
    let mut options = soft();
    let error = options.set("urma_provider", "rdma").unwrap_err();
    assert_eq!(
        error.reason(),
        "URMA_PROVIDER: `rdma` is not a provider; write `soft`, `hw` or `auto`"
    );
    assert_eq!(options.provider, ProviderChoice::Soft);
}

#[test]
fn users_of_either_provider_come_and_go_independently() {
    for options in [soft(), hw()] {
        run(&options, |staying| {
            let side = Side::new(staying, TransMode::Rm);
            drop(Side::new(
                &Urma::with_options(&options).unwrap(),
                TransMode::Rm,
            ));
            side.perform(Request::nop());
        });
    }
}

#[test]
fn a_shared_provider_stops_with_its_last_user() {
    let _shared = PROCESS.read();
    let provider = Arc::new(SoftProvider::new(Default::default()));
    let first = Urma::with_provider(provider.clone()).unwrap();
    let context = Urma::with_provider(provider.clone())
        .unwrap()
        .open()
        .unwrap();
    drop(first);
    assert!(provider.devices().is_ok());
    drop(context);
    assert!(provider.devices().is_err());
}

#[test]
fn a_provider_that_other_code_started_is_left_running() {
    let _shared = PROCESS.read();
    let provider = Arc::new(SoftProvider::new(Default::default()));
    provider.init(&InitAttr::default()).unwrap();
    drop(Urma::with_provider(provider.clone()).unwrap());
    assert!(provider.devices().is_ok());
}

#[test]
fn the_eid_is_chosen_by_index_or_by_address() {
    for (choice, eid) in [
        ("", "127.0.0.2"),
        (" 1 ", "127.0.0.3"),
        ("127.0.0.3", "127.0.0.3"),
    ] {
        let mut options = soft_with("SOFT_URMA_ADDR", "127.0.0.2,127.0.0.3");
        options.set("URMA_DEVICE", " Soft0 ").unwrap();
        options.set("URMA_EID", choice).unwrap();
        run(&options, |urma| {
            assert_eq!(urma.open().unwrap().eid().to_string(), eid)
        });
    }
}

#[test]
fn a_choice_that_matches_nothing_lists_what_there_is() {
    for (variable, value) in [
        ("URMA_DEVICE", "udma7"),
        ("URMA_EID", "7"),
        ("URMA_EID", "::7"),
    ] {
        run(&soft_with(variable, value), |urma| {
            let error = urma.open().unwrap_err();
            assert_eq!(error.status(), Status::ENODEV);
            assert!(error.reason().contains(value), "{error}");
            assert!(error.reason().contains("soft0 (0: 127.0.0.1)"), "{error}");
        });
    }
    for (variable, value) in [("URMA_EID", "first"), ("URMA_TP_TYPE", "utp")] {
        let error = soft().set(variable, value).unwrap_err();
        assert!(error.reason().starts_with(variable), "{error}");
    }
}

#[test]
fn the_transport_type_reaches_descriptors_and_priorities() {
    for (value, tp_type, level) in [
        ("", TpType::Rtp, TpTypes::RTP),
        ("CTP", TpType::Ctp, TpTypes::CTP),
    ] {
        run(&soft_with("URMA_TP_TYPE", value), |urma| {
            let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
            assert_eq!(a.jetty.descriptor().queue.tp_type, tp_type);
            let priorities = a.context.attr().cap.priority_info;
            assert_eq!(
                priorities[usize::from(a.jetty.cfg().priority)].tp_types,
                level
            );
            let (peer, remote) = a.reach(&b);
            a.perform(Request::write(&a.memory, remote.at(0)).to(&peer));
            let unreliable = Side::new(urma, TransMode::Um);
            assert_eq!(unreliable.jetty.descriptor().queue.tp_type, TpType::Utp);
        });
    }
}
