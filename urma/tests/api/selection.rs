//! Choosing a provider.

use std::sync::Arc;

use urma::provider::{InitAttr, Provider};
use urma::soft::SoftProvider;
use urma::{Options, ProviderChoice, Request, Status, TransMode, Urma};

use crate::support::{PROCESS, Side, drop_in, hw, run, soft};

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
