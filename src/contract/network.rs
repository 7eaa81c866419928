//! A network in the member's settings.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A range of addresses that is less than all of its family, as a NetworkPolicy's `except` must be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Network(pub IpNet);

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_usable =
            |it: &IpNet| it.prefix_len() > 0 && it.addr() == it.network() && it.addr() == it.addr().to_canonical();
        let network = text.parse().ok().filter(is_usable).map(Self);
        network.ok_or_else(|| format!("{text:?} is not a network's first address and length, such as 10.0.0.0/8"))
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.0.to_string()
    }
}
