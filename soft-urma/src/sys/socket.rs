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
    (message.msg_name, message.msg_namelen) = (to.as_ptr() as *mut c_void, to.len());
    (message.msg_iov, message.msg_iovlen) = (pieces.as_mut_ptr(), pieces.len() as _);
    if let [first, _, ..] = datagrams {
        (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
        (control.header.cmsg_len, control.value) = (
            (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _,
            first.len() as u16,
        );
        (message.msg_control, message.msg_controllen) = (
            ptr::from_mut(&mut control).cast(),
            size_of::<Control<u16>>() as _,
        );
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
    (message.msg_iov, message.msg_iovlen) = (&mut piece, 1);
    (message.msg_control, message.msg_controllen) = (
        ptr::from_mut(&mut control).cast(),
        size_of::<Control<c_int>>() as _,
    );
    // SAFETY: the kernel writes within the lengths in the message, and reports the address's.
    let (len, from) = unsafe {
        SockAddr::try_init(|address, address_len| {
            (message.msg_name, message.msg_namelen) = (address.cast(), *address_len);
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
    let (mut mtu, mut len) = (0 as c_int, size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes to `mtu`.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            ptr::from_mut(&mut mtu).cast(),
            &mut len,
        )
    })?;
    Ok(mtu as usize)
}
