//! What the programs of docs/clients.md need, in cases of our own.

use urma_abi::Abi;

use crate::support::{Sdk, succeed, urma};

#[test]
fn the_habits_of_real_clients_work() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--strict", "--"]).arg(sdk.program("clients")));
}
