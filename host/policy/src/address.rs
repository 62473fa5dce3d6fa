//! Tells public addresses from private ones.
//!
//! Every range that is not plainly the public internet counts as private, and so does an IPv6
//! address that could embed a private IPv4 one.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// Ranges that are not the public internet, or that embed an IPv4 address which might not be.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("the ranges above are well formed"))
        .collect()
});

/// Whether `address` is public, or in one of the plugin's `private_networks`.
pub fn is_reachable(address: IpAddr, private_networks: &[IpNet]) -> bool {
    let address = address.to_canonical();
    !SPECIAL.iter().any(|range| range.contains(&address))
        || private_networks
            .iter()
            .any(|range| range.contains(&address))
}

/// Whether `host` may be public, as far as can be told without a lookup. It is false for
/// `localhost` and for a private address. Any other name is checked when it is resolved.
pub(crate) fn is_public_host(host: &str, private_networks: &[IpNet]) -> bool {
    let literal = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let address = literal.or((host == "localhost").then_some(Ipv4Addr::LOCALHOST.into()));
    address.is_none_or(|address| is_reachable(address, private_networks))
}

/// Whether a person should be warned that `host` is this machine or a private address. Unlike
/// [`is_public_host`], this counts the names below `localhost`, which are refused only once resolved.
pub(crate) fn looks_private(host: &str) -> bool {
    !is_public_host(host, &[]) || host.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_reachable_by_default() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fe80::1 fd00::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_reachable(address.parse().unwrap(), &[]), "{address}");
        }
        for address in [
            "93.184.216.34",
            "172.32.0.1",
            "2606:2800::1",
            "::ffff:93.184.216.34",
        ] {
            assert!(is_reachable(address.parse().unwrap(), &[]), "{address}");
        }
    }

    #[test]
    fn a_listed_range_is_reachable() {
        let listed = ["10.1.0.0/16".parse().unwrap()];
        assert!(is_reachable("10.1.2.3".parse().unwrap(), &listed));
        assert!(!is_reachable("10.2.0.1".parse().unwrap(), &listed));
    }
}
