//! Which addresses lie on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const fn v4(a: u8, b: u8, c: u8, d: u8) -> IpAddr {
    IpAddr::V4(Ipv4Addr::new(a, b, c, d))
}

const fn v6(a: u16, b: u16) -> IpAddr {
    IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0))
}

/// This machine and its link, where clouds serve an instance's own credentials.
const THIS_HOST: &[(IpAddr, u8)] = &[
    (v4(0, 0, 0, 0), 8),
    (v4(127, 0, 0, 0), 8),
    (v4(169, 254, 0, 0), 16),
    (v6(0, 0), 96),
    (v6(0xfe80, 0), 10),
    // The services of Azure, Alibaba Cloud and AWS that lie outside those.
    (v4(168, 63, 129, 16), 32),
    (v4(100, 100, 100, 200), 32),
    (v6(0xfd00, 0xec2), 32),
];

const PRIVATE: &[(IpAddr, u8)] = &[
    (v4(10, 0, 0, 0), 8),
    (v4(100, 64, 0, 0), 10),
    (v4(172, 16, 0, 0), 12),
    (v4(192, 0, 0, 0), 24),
    (v4(192, 168, 0, 0), 16),
    (v4(198, 18, 0, 0), 15),
    // Multicast, reserved and broadcast.
    (v4(224, 0, 0, 0), 3),
    // Teredo, which carries an IPv4 address in disguise.
    (v6(0x2001, 0), 32),
];

pub(super) fn bits(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

pub(super) fn is_within(address: IpAddr, network: IpAddr, prefix: u8) -> bool {
    let same_bits = match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    same_bits >= prefix.into()
}

fn is_listed(address: IpAddr, list: &[(IpAddr, u8)]) -> bool {
    list.iter().any(|&(network, prefix)| is_within(address, network, prefix))
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(six) = address else { return address };
    match six.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address.to_canonical(),
    }
}

/// Such an address is granted only by naming it, never by a range.
pub(super) fn is_this_host(address: IpAddr) -> bool {
    is_listed(destination(address), THIS_HOST)
}

pub(super) fn is_public(address: IpAddr) -> bool {
    let address = destination(address);
    let is_global = address.is_ipv4() || is_within(address, v6(0x2000, 0), 3);
    is_global && !is_this_host(address) && !is_listed(address, PRIVATE)
}
