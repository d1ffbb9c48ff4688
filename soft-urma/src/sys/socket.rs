//! UDP sends that gather from registered memory, and segmentation in the kernel (GSO and GRO).

use std::mem::{size_of, zeroed};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{io, ptr};

use arrayvec::ArrayVec;
use libc::{c_int, c_void};
use socket2::SockAddr;

use super::check;
use crate::net::{Arrival, Datagram, MAX_BATCH};

/// One control message with a small value, laid out as the kernel reads and writes it.
#[repr(C)]
struct Control<T> {
    header: libc::cmsghdr,
    value: T,
}

/// Sends datagrams in one call. If there are several, all but the last must be of one length, and
/// the last no longer.
pub(crate) fn send_gathered(
    socket: &UdpSocket,
    to: SocketAddr,
    datagrams: &[Datagram<'_>],
) -> io::Result<()> {
    let mut pieces = ArrayVec::<libc::iovec, { 2 * MAX_BATCH }>::new();
    for datagram in datagrams {
        pieces.push(libc::iovec {
            iov_base: datagram.head.as_ptr() as *mut c_void,
            iov_len: datagram.head.len(),
        });
        pieces.extend(datagram.tail.map(|tail| libc::iovec {
            iov_base: tail.as_ptr() as *mut c_void,
            iov_len: tail.len(),
        }));
    }
    let to = SockAddr::from(to);
    // SAFETY: all zeros are valid for these C structs.
    let (mut message, mut control) =
        unsafe { (zeroed::<libc::msghdr>(), zeroed::<Control<u16>>()) };
    message.msg_name = to.as_ptr() as *mut c_void;
    message.msg_namelen = to.len();
    message.msg_iov = pieces.as_mut_ptr();
    message.msg_iovlen = pieces.len() as _;
    if let [first, _, ..] = datagrams {
        control.header.cmsg_level = libc::SOL_UDP;
        control.header.cmsg_type = libc::UDP_SEGMENT;
        control.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
        control.value = first.len() as u16;
        message.msg_control = ptr::from_mut(&mut control).cast();
        message.msg_controllen = size_of::<Control<u16>>() as _;
    }
    // SAFETY: all that the message points to outlives the call, and the kernel only reads it.
    check(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, 0) }).map(drop)
}

/// Lets the kernel hand over several datagrams at once. Says whether it can.
pub(crate) fn enable_gro(socket: &UdpSocket) -> bool {
    set_udp_option(socket, libc::UDP_GRO, 1)
}

/// A kernel that does not know segmented sends ignores the request, and sends one long datagram.
pub(crate) fn knows_gso(socket: &UdpSocket) -> bool {
    set_udp_option(socket, libc::UDP_SEGMENT, 0)
}

fn set_udp_option(socket: &UdpSocket, name: c_int, value: c_int) -> bool {
    // SAFETY: the value outlives the call, and has the length given.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_UDP,
            name,
            ptr::from_ref(&value).cast(),
            size_of::<c_int>() as _,
        ) == 0
    }
}

/// Receives from a socket that has GRO enabled.
pub(crate) fn receive_merged(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<Arrival> {
    let mut piece = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    // SAFETY: all zeros are valid for these C structs.
    let (mut message, mut control) =
        unsafe { (zeroed::<libc::msghdr>(), zeroed::<Control<c_int>>()) };
    message.msg_iov = &mut piece;
    message.msg_iovlen = 1;
    message.msg_control = ptr::from_mut(&mut control).cast();
    message.msg_controllen = size_of::<Control<c_int>>() as _;
    // SAFETY: the kernel writes within the lengths in the message, and reports the address's.
    let (len, from) = unsafe {
        SockAddr::try_init(|address, address_len| {
            message.msg_name = address.cast();
            message.msg_namelen = *address_len;
            let len = check(libc::recvmsg(socket.as_raw_fd(), &mut message, 0))?;
            *address_len = message.msg_namelen;
            Ok(len as usize)
        })?
    };
    let is_merged =
        (control.header.cmsg_level, control.header.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
    let from = from.as_socket().ok_or(io::ErrorKind::InvalidData)?;
    Ok(Arrival {
        from,
        len,
        stride: if is_merged {
            control.value as usize
        } else {
            len
        },
    })
}

/// The MTU of a connected socket's route.
pub(crate) fn path_mtu(socket: &UdpSocket, is_ipv4: bool) -> io::Result<usize> {
    let (level, name) = if is_ipv4 {
        (libc::IPPROTO_IP, libc::IP_MTU)
    } else {
        (libc::IPPROTO_IPV6, libc::IPV6_MTU)
    };
    let [mtu] = option(socket, level, name)?;
    Ok(mtu as usize)
}

/// How many datagrams the socket has dropped because its buffer was full.
pub(crate) fn overflows(socket: &UdpSocket) -> io::Result<u32> {
    const SO_MEMINFO: c_int = 55;
    let [.., drops] = option::<9>(socket, libc::SOL_SOCKET, SO_MEMINFO)?;
    Ok(drops)
}

fn option<const N: usize>(socket: &UdpSocket, level: c_int, name: c_int) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    let mut len = size_of_val(&words) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes to `words`.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            words.as_mut_ptr().cast(),
            &mut len,
        )
    })?;
    Ok(words)
}
