//! The variables of UMDK's bonding provider.

use std::time::Duration;

/// For each source die, destination die and route: the numbers of the paths to try, in order.
/// Paths 1 to 4 are the two ports of each die, and 5 to 8 the same leading to the other die.
type Routes = [[[Vec<u8>; 2]; 2]; 2];

const ROUTES: [[[[u8; 4]; 2]; 2]; 2] = [
    [[[1, 6, 7, 4], [2, 5, 8, 3]], [[5, 2, 4, 7], [6, 1, 3, 8]]],
    [[[7, 4, 1, 6], [8, 3, 2, 5]], [[3, 8, 5, 2], [4, 7, 6, 1]]],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BondTuning {
    pub(crate) failover: bool,
    pub(crate) failback: bool,
    pub(crate) health_check: bool,
    pub(crate) probe_interval: Duration,
    pub(crate) routes: Routes,
}

impl Default for BondTuning {
    fn default() -> Self {
        Self {
            failover: true,
            failback: true,
            health_check: true,
            probe_interval: Duration::from_secs(1),
            routes: ROUTES.map(|from| from.map(|to| to.map(Vec::from))),
        }
    }
}

impl BondTuning {
    pub(super) fn variables() -> impl Iterator<Item = String> {
        let switches = ["FAILOVER", "FAILBACK", "HEALTH_CHECK"];
        let switches = switches.map(|name| format!("BOND_ENABLE_{name}"));
        let routes = (0..8).map(route_variable);
        let interval = "BOND_HEALTH_CHECK_ACTIVE_INTERVAL".to_owned();
        switches.into_iter().chain([interval]).chain(routes)
    }

    /// Takes only what upstream takes. The error says what that is.
    pub(super) fn set(&mut self, variable: &str, value: &str) -> Result<(), &'static str> {
        let switch = || value.parse().map_err(|_| "`true` or `false`");
        match variable {
            "BOND_ENABLE_FAILOVER" => self.failover = switch()?,
            "BOND_ENABLE_FAILBACK" => self.failback = switch()?,
            "BOND_ENABLE_HEALTH_CHECK" => self.health_check = switch()?,
            "BOND_HEALTH_CHECK_ACTIVE_INTERVAL" => match value.parse() {
                Ok(millis @ 100..=60_000) => self.probe_interval = Duration::from_millis(millis),
                _ => return Err("milliseconds from `100` to `60000`"),
            },
            _ => {
                let paths =
                    parse_paths(value).ok_or("up to four paths from 1 to 8, like `1,6,7,4`")?;
                let routes = self.routes.as_flattened_mut().as_flattened_mut();
                if let Some(n) = (0..routes.len()).find(|&n| route_variable(n) == variable) {
                    routes[n] = paths;
                }
            }
        }
        Ok(())
    }
}

fn route_variable(n: usize) -> String {
    let [from, to, route] = [4, 2, 1].map(|weight| 1 + n / weight % 2);
    format!("BOND_FAILOVER_DIE{from}_{to}_ROUTE{route}")
}

fn parse_paths(text: &str) -> Option<Vec<u8>> {
    let path = |word: &str| word.trim().parse().ok().filter(|n| (1..=8).contains(n));
    let paths: Vec<u8> = text.split(',').map(path).collect::<Option<_>>()?;
    (paths.len() <= 4).then_some(paths)
}
