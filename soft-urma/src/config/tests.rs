use std::os::unix::ffi::OsStringExt;

use proptest::prelude::*;
use urma_provider_api::Status;

use super::*;

fn from(variables: &[(&str, &str)]) -> Result<Config> {
    Config::from_variables(|name| {
        let (_, value) = variables.iter().find(|(known, _)| *known == name)?;
        Some(value.into())
    })
}

#[track_caller]
fn assert_refused(result: Result<()>, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.status(), Status::EINVAL);
    for part in parts {
        assert!(error.reason().contains(part), "no `{part}` in: {error}");
    }
}

#[test]
fn unset_and_empty_variables_give_the_defaults() {
    assert_eq!(from(&[]), Ok(Config::default()));
    assert_eq!(
        from(&VARIABLES.map(|(name, _)| (name, "  "))),
        Ok(Config::default())
    );
    assert_eq!(from(&[(ADDR, ", ,"), (FAULTS, ",")]), Ok(Config::default()));
    assert_eq!(Config::default().validate(true), Ok(()));
}

#[test]
fn the_examples_in_messages_are_right_values() {
    assert_eq!(from(&VARIABLES).unwrap().validate(true), Ok(()));
}

#[test]
fn case_and_spaces_do_not_matter() {
    let config = from(&[
        (ADDR, " 127.0.0.2 , ::FFFF:127.0.0.3,[::1], "),
        (PORT_BASE, " 30000 "),
        (FAULTS, " Loss = 5 % "),
        (PROFILE, " UDMA "),
        (LOG, " Soft_Urma = DEBUG , warn"),
        (PCAP, " Run.pcap "),
        (STATS, " - "),
    ])
    .unwrap();
    let addrs = ["127.0.0.2", "127.0.0.3", "::1"].map(|addr| addr.parse::<IpAddr>().unwrap());
    assert_eq!(config.addrs, addrs);
    assert_eq!(config.port_base, 30000);
    assert_eq!(config.faults.loss, 5.0);
    assert_eq!(config.profile, Profile::Udma);
    assert_eq!(config.pcap, Some("Run.pcap".into()));
    assert_eq!(config.stats, Some("-".into()));
}

#[test]
fn an_interface_name_stands_for_its_addresses() {
    assert_eq!(from(&[(ADDR, "LO")]).unwrap().addrs[0], Ipv4Addr::LOCALHOST);
}

#[test]
fn the_stats_file_does_not_follow_the_working_directory() {
    let stats = from(&[(STATS, "s.json")]).unwrap().stats;
    assert_eq!(stats, Some(std::env::current_dir().unwrap().join("s.json")));
}

#[test]
fn a_wrong_value_names_its_variable_and_shows_a_right_one() {
    for (variable, wrong, right) in [
        (ADDR, "127.0.0.256", "`127.0.0.1`"),
        (ADDR, "127.0.0.1:80", "`127.0.0.1`"),
        (ADDR, "no-such-interface", "`lo`"),
        (PORT_BASE, "63505", "`22528`"),
        (PORT_BASE, "0", "`22528`"),
        (PORT_BASE, "many", "`22528`"),
        (FAULTS, "loss=5", "`loss=5%`"),
        (PROFILE, "fast", "`udma`"),
        (LOG, "loud", "`warn`"),
        (LOG, "soft_urma=loud", "`warn`"),
    ] {
        let mut config = Config::default();
        assert_refused(config.set(variable, wrong), &[variable, wrong, right]);
        assert_eq!(config, Config::default());
    }
}

#[test]
fn a_value_that_is_not_utf8_is_refused() {
    for (variable, example) in VARIABLES {
        let result = Config::from_variables(|name| {
            (name == variable).then(|| OsString::from_vec(vec![b'a', 0xff]))
        });
        assert_refused(result.map(drop), &[variable, "UTF-8", example]);
    }
}

#[test]
fn an_unknown_setting_lists_the_known_ones() {
    assert_refused(
        Config::default().set("SOFT_URMA_FAULT", "x"),
        &[FAULTS, STATS],
    );
}

#[test]
fn addresses_that_cannot_be_eids_are_refused() {
    for (addrs, why) in [
        ("0.0.0.0", "wildcard"),
        ("::", "wildcard"),
        ("224.0.0.1", "multicast"),
        ("ff02::1", "multicast"),
        ("255.255.255.255", "broadcast"),
        ("127.255.255.255", "127.255.255.255 cannot be used"),
        ("169.254.1.1", "link-local"),
        ("fe80::1", "link-local"),
        ("127.0.0.1,::ffff:127.0.0.1", "listed twice"),
        ("203.0.113.77", "lacks the address 203.0.113.77"),
    ] {
        assert_refused(from(&[(ADDR, addrs)]).unwrap().validate(true), &[ADDR, why]);
    }
    assert_eq!(from(&[(ADDR, "127.9.8.7")]).unwrap().validate(true), Ok(()));
}

#[test]
fn fields_set_from_rust_are_checked_too() {
    let changed = |change: fn(&mut Config)| {
        let mut config = Config::default();
        change(&mut config);
        config.validate(true)
    };
    assert_refused(changed(|config| config.addrs.clear()), &[ADDR]);
    assert_refused(changed(|config| config.port_base = 63505), &[PORT_BASE]);
    assert_eq!(changed(|config| config.port_base = 63504), Ok(()));
    assert_refused(
        changed(|config| config.faults.dup = f64::NAN),
        &[FAULTS, "dup"],
    );
    assert_refused(changed(|config| config.log = Some("x".into())), &[LOG]);
}

proptest! {
    #[test]
    fn any_text_is_taken_or_blamed_on_its_variable(text in "\\PC{0,24}", index in 0..VARIABLES.len()) {
        let (variable, _) = VARIABLES[index];
        if let Err(error) = Config::default().set(variable, &text) {
            prop_assert!(error.reason().starts_with(variable));
        }
    }
}
