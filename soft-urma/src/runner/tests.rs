//! What a panic under the lock does to a context.

use std::net::IpAddr;

use urma_provider_api::prelude::*;
use urma_provider_api::{Cr, JfcCfg, Status};

use crate::context::Context;
use crate::engine::Setup;
use crate::limits::{Limits, Profile};
use crate::net::udp::UdpFabric;

#[test]
fn a_panic_under_the_lock_makes_the_context_fatal_and_wakes_its_waiters() {
    let setup = Setup {
        eid: IpAddr::from([127, 0, 0, 1]).into(),
        eid_index: 0,
        uasid: 1,
        port_base: 22528,
        mtu: None,
        limits: Limits::of(Profile::Full),
        op_counts: Default::default(),
        seed: rand::random(),
    };
    let context = Context::open(&UdpFabric::new(), &setup, None).unwrap();
    let jfc = context.create_jfc(&JfcCfg::new(1)).unwrap().handle;
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| context.get_async_event());
        let error = (context.runner().with::<()>(|_| panic!("half updated"))).unwrap_err();
        assert_eq!(error.status(), Status::FAIL);
        assert!(
            error
                .reason()
                .contains("fatal after a bug in soft-urma (half updated)")
        );

        assert_eq!(waiter.join().unwrap().err().as_ref(), Some(&error));
        assert_eq!(context.create_jfce().err().as_ref(), Some(&error));
        assert_eq!(context.poll_jfc(jfc, &mut [Cr::default()]), Err(error));
    });
    context.wind_up();
    assert_eq!(context.close().contexts_opened, 1);
}
