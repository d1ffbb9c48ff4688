//! What the programs of docs/clients.md need, in cases of our own.

use urma_abi::Abi;

use crate::support::{Sdk, succeed, text, urma};

#[test]
fn the_habits_of_real_clients_work() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--strict", "--"]).arg(sdk.program("clients")));
}

#[test]
fn udma_refuses_share_tp_only_in_the_current_abi() {
    for &abi in Abi::ALL {
        let sdk = Sdk::new(abi);
        let mut run = urma(&["run", "--profile", "udma", "--abi", abi.name(), "--"]);
        run.arg(sdk.program("clients")).arg("imports_share_a_tp");
        let output = run.output().unwrap();
        let (log, refused) = (text(&output.stderr), abi == Abi::Current);
        assert_eq!(output.status.success(), !refused, "{abi}: {log}");
        assert_eq!(log.contains("IMP-11"), refused, "{abi}: {log}");
    }
}
