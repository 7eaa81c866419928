//! The addresses that a tenant may not make an API server or an operator dial.

use ipnet::IpNet;

use super::network::Network;
use super::policy::Policy;

/// The link-local ranges, and the clouds' metadata services that are outside them.
const METADATA_NETWORKS: [&str; 6] =
    ["169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32", "fe80::/10", "fd00:ec2::254/128", "fd20:ce::254/128"];

/// What the internet does not route: private, shared, benchmarking and reserved ranges, and local NAT64.
const PRIVATE_NETWORKS: [&str; 10] = [
    "10.0.0.0/8",
    "100.64.0.0/10",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "240.0.0.0/4",
    "64:ff9b:1::/48",
    "fc00::/7",
    "fec0::/10",
];

impl Policy {
    /// The `denied_networks` of one control plane's assignment. `member` is the member's own addresses.
    pub fn denied_to(&self, member: &[IpNet], is_isolated: bool) -> Vec<Network> {
        let private = PRIVATE_NETWORKS.into_iter().flat_map(str::parse).filter(|_| is_isolated).collect();
        let mut denied =
            without([&without(private, &self.allowed_networks), member].concat(), &self.allowed_member_networks);
        denied.extend(self.denied_networks.iter().map(|network| network.0));
        // Two halves may add up to a whole family, which is no `Network`.
        let halves = |range: IpNet| range.subnets(range.prefix_len().max(1)).into_iter().flatten();
        IpNet::aggregate(&denied).into_iter().flat_map(halves).map(Network).collect()
    }

    /// What no tenant may make a component dial, by the policy of an assignment.
    pub fn all_denied_networks(&self) -> Vec<Network> {
        let always = METADATA_NETWORKS.into_iter().flat_map(str::parse).map(Network);
        always.chain(self.denied_networks.clone()).collect()
    }
}

/// The addresses of `ranges` that are in none of `holes`.
fn without(mut ranges: Vec<IpNet>, holes: &[Network]) -> Vec<IpNet> {
    let mut left = Vec::new();
    while let Some(range) = ranges.pop() {
        if holes.iter().any(|hole| hole.0.contains(&range)) {
            continue;
        } else if holes.iter().any(|hole| range.contains(&hole.0)) {
            ranges.extend(range.subnets(range.prefix_len() + 1).into_iter().flatten());
        } else {
            left.push(range);
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_network_is_one_that_a_network_policy_takes() {
        for good in ["10.0.0.0/8", "192.0.2.1/32", "fd00::/8", "fd00::1/128"] {
            assert_eq!(Network::try_from(good.to_owned()).map(String::from), Ok(good.to_owned()));
        }
        for bad in ["10.0.0.1/8", "10.0.0.0", "0.0.0.0/0", "10.0.0.0/33", "::ffff:10.0.0.0/104", "lan/8"] {
            assert!(Network::try_from(bad.to_owned()).unwrap_err().contains(bad));
        }
    }

    /// Which of `addresses` a control plane may dial, on a member with public nodes and private pods.
    fn reached(settings: Value, is_isolated: bool, addresses: &str) -> String {
        let policy: Policy = serde_json::from_value(settings).unwrap();
        let member = ["10.244.0.0/16", "203.0.113.7/32"].map(|range| range.parse().unwrap());
        let denied = Policy { denied_networks: policy.denied_to(&member, is_isolated), ..policy }.all_denied_networks();
        let is_open = |address: &&str| !denied.iter().any(|it| it.contains(address.parse().unwrap()));
        Vec::from_iter(addresses.split(' ').filter(is_open)).join(" ")
    }

    #[test]
    fn only_the_settings_open_a_private_network() {
        let all = "192.0.2.1 10.1.2.3 ::ffff:10.1.2.3 fd12::1 10.244.1.1 203.0.113.7 169.254.0.1 fe80::1";
        assert_eq!(reached(json!({}), true, all), "192.0.2.1");
        assert_eq!(reached(json!({}), false, all), "192.0.2.1 10.1.2.3 ::ffff:10.1.2.3 fd12::1");
        let wide = json!({"allowedNetworks": ["10.0.0.0/8", "169.254.0.0/16"]});
        assert_eq!(reached(wide, true, all), "192.0.2.1 10.1.2.3 ::ffff:10.1.2.3");
        let one = json!({"allowedMemberNetworks": ["10.244.1.0/24"], "deniedNetworks": ["10.244.1.9/32"]});
        assert_eq!(reached(one, true, "10.244.1.1 10.244.1.9 10.244.2.1"), "10.244.1.1");
    }

    #[test]
    fn denying_everything_gives_a_list_that_reads_back() {
        let policy: Policy = serde_json::from_value(json!({"deniedNetworks": ["0.0.0.0/1", "128.0.0.0/1"]})).unwrap();
        assert_eq!(json!(policy.denied_to(&[], false)), json!(["0.0.0.0/1", "128.0.0.0/1"]));
    }
}
