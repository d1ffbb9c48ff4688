//! What has no meaning in software is refused in words, in every profile.

#![allow(unsafe_code)] // Makes a vendor call.

use soft_urma::Profile;
use urma_provider_api::*;

use crate::program::{Loop, Program};

/// The call is EINVAL, and both its error and one line of the log have these words.
#[track_caller]
fn is_refused<T>(words: &str, call: impl Fn(&mut Program, &Loop) -> Result<T>) {
    for profile in [Profile::Full, Profile::Udma] {
        let mut program = Program::start(profile);
        let on = program.make_loop(JfcCfg::new(64), |_, _| {}).unwrap();
        let error = call(&mut program, &on).err().expect("a false success");
        assert_eq!(error.status(), Status::EINVAL);
        assert!(error.reason().contains(words), "{error}");
        let lines = program.warnings();
        assert!(lines.len() == 1 && lines[0].contains(words), "{lines:#?}");
    }
}

#[test]
fn addresses_of_rings_and_doorbells() {
    let unnamed = |first: u64, last: u64| {
        (first..=last)
            .map(Opt::from_raw)
            .filter(|opt| opt.name().is_none())
    };
    let words = "no rings or doorbells";
    for opt in unnamed(0x0001, 0x0012) {
        is_refused(words, |program, on| {
            program.ops.get_jetty_opt(on.jetty, opt)
        });
    }
    for opt in unnamed(0x1001, 0x100f) {
        is_refused(words, |program, on| program.ops.get_jfr_opt(on.jfr, opt));
    }
    for opt in unnamed(0x2001, 0x200c) {
        is_refused(words, |program, _| {
            let jfc = program.ops.alloc_jfc(&JfcCfg::new(1))?;
            program.ops.set_jfc_opt(jfc, opt, OptValue::Int(4096))
        });
    }
}

#[test]
fn vendor_calls_and_bonding() {
    is_refused("no vendor calls, and is not bonded", |program, _| {
        // SAFETY: the buffers are empty.
        unsafe { program.ops.user_ctl(1, &[], &mut []) }
    });
}

#[test]
fn user_tps() {
    is_refused("no user TPs", |program, on| program.ops.get_tpn(on.jetty));
    is_refused("no user TPs", |program, _| {
        (program.ops).modify_tp(1, &TpCfg::default(), &TpAttr::default())
    });
}

#[test]
fn ethernet_attributes() {
    is_refused("no UB-over-Ethernet", |program, _| {
        program.ops.get_tp_attr(1)
    });
    is_refused("no MAC", |program, _| program.ops.get_smac());
    is_refused("no MAC", |program, _| {
        (program.ops).get_dmac(&NetAddr::new(program.ops.info().eid.ip()))
    });
}

#[test]
fn signed_and_encrypted_tokens() {
    for policy in [TokenPolicy::Signed, TokenPolicy::AllEncrypted] {
        let words = "use NONE or PLAIN_TEXT [TOK-2]";
        is_refused(words, |program, _| {
            program.register(|cfg| cfg.token_policy = policy)
        });
        is_refused(words, |program, _| {
            program.make_loop(JfcCfg::new(64), |_, jfr| jfr.token_policy = policy)
        });
        is_refused(words, |program, _| {
            let mut cfg = JettyGrpCfg::new("group", GroupPolicy::HashHint);
            cfg.token_policy = policy;
            program.ops.create_jetty_grp(&cfg)
        });
    }
}

#[test]
fn shared_address_space_and_tag_matching() {
    is_refused("dsva", |program, _| {
        program.register(|cfg| cfg.flags = SegFlags::DSVA)
    });
    is_refused("tag_matching", |program, _| {
        program.make_loop(JfcCfg::new(64), |_, jfr| jfr.flags = JfrFlags::TAG_MATCHING)
    });
}
