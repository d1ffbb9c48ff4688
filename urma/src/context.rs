//! An open device.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{AsyncEvent, ContextInfo, NetAddr, Ops, TpAttrValue, TpQuery};

use crate::device::{self, DeviceChoice};
use crate::{Counters, Device, DeviceAttr, Eid, Error, Result, Status, TpType, Urma, sys};

/// A device, opened on one EID: the parent of every queue, segment and import.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    ops: Arc<dyn Ops>,
    info: ContextInfo,
    device: Device,
    attr: DeviceAttr,
    tp_type: TpType,
    is_bonding: bool,
    urma: Urma,
}

impl Urma {
    /// Opens the device and the EID that its [`Options`](crate::Options) chose. With no choice, that
    /// is a bonding device if there is one, or else the first with an active port, on its first EID.
    pub fn open(&self) -> Result<Context> {
        self.open_with(self.device_choice())
    }

    /// Opens what `choice` comes to, whatever the options chose.
    pub fn open_with(&self, choice: &DeviceChoice) -> Result<Context> {
        let (device, eid) = self.find_device(choice)?;
        Context::open(self, &device, eid.index, choice.tp_type)
    }

    /// The transport type that a context on `device` would have, without opening one.
    #[doc(hidden)]
    pub fn tp_type_on(&self, device: &Device) -> Result<TpType> {
        let cap = self.query_device(device)?.cap;
        let default = device::default_tp_type(device, &cap, &self.devices()?);
        Ok(self.device_choice().tp_type.unwrap_or(default))
    }

    /// Opens a device on one of its EIDs.
    pub fn open_device(&self, device: &Device, eid_index: u32) -> Result<Context> {
        Context::open(self, device, eid_index, self.device_choice().tp_type)
    }
}

impl Context {
    fn open(urma: &Urma, device: &Device, eid_index: u32, tp_type: Option<TpType>) -> Result<Self> {
        let attr = urma.query_device(device)?;
        let tp_type = match tp_type {
            Some(chosen) => device::check_tp_type(chosen)?,
            None => device::default_tp_type(device, &attr.cap, &urma.devices()?),
        };
        let ops = urma.provider().create_context(device, eid_index)?;
        Ok(Self(Arc::new(Inner {
            info: ops.info(),
            ops,
            device: device.clone(),
            attr,
            tp_type,
            is_bonding: device.is_bonding(),
            urma: urma.clone(),
        })))
    }

    #[inline]
    pub(crate) fn ops(&self) -> &dyn Ops {
        &*self.0.ops
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn is_bonding(&self) -> bool {
        self.0.is_bonding
    }

    /// The provider's own operations on this very context, for what the safe types leave out. What
    /// is made through them shares the context: peers reach such a segment through a [`Jetty`](crate::Jetty).
    /// Delete all of it before the context goes.
    ///
    /// # Safety
    /// The objects of the safe types belong to those. Their handles may be named in requests on raw
    /// queues, and be queried. But do not post to their queues, poll their JFCs or attach raw queues
    /// to them, nor change or delete any of them.
    #[allow(unsafe_code)]
    pub unsafe fn raw_ops(&self) -> &Arc<dyn Ops> {
        &self.0.ops
    }

    /// The provider that it belongs to.
    pub fn urma(&self) -> &Urma {
        &self.0.urma
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Its device's limits and ports, as they were when it was opened.
    pub fn attr(&self) -> &DeviceAttr {
        &self.0.attr
    }

    /// Its EID.
    pub fn eid(&self) -> Eid {
        self.0.info.eid
    }

    /// The transport type of its RM and RC queues, unless their builders say otherwise.
    pub fn tp_type(&self) -> TpType {
        self.0.tp_type
    }

    /// The longest reliable SEND over `tp_type`, in bytes. CTP carries at most 4 KiB.
    pub fn max_send_len(&self, tp_type: TpType) -> u64 {
        let of_the_device = self.attr().cap.max_msg_size;
        match tp_type {
            TpType::Ctp => of_the_device.min(4096),
            _ => of_the_device,
        }
    }

    /// What the provider has counted for it, such as `retransmissions`. Empty on hardware.
    pub fn counters(&self) -> Counters {
        self.ops().counters()
    }

    /// Takes and acknowledges the next asynchronous event, or gives `None` after `timeout`.
    pub fn next_event(&self, timeout: Duration) -> Result<Option<AsyncEvent>> {
        let start = self.ops().now();
        loop {
            let left = timeout.saturating_sub(self.ops().now().duration_since(start));
            let event = match self.ops().wait_async_event(Some(left)) {
                Err(error) if error.status() == Status::EINVAL => self.poll_for_event(left),
                waited => waited,
            }?;
            match event {
                Some(event) => return self.ops().ack_async_event(&event).map(|()| Some(event)),
                None if left.is_zero() => return Ok(None),
                None => {}
            }
        }
    }

    fn poll_for_event(&self, timeout: Duration) -> Result<Option<AsyncEvent>> {
        sys::wait_readable([self.as_event_fd()?], timeout)
            .map_err(|error| sys::failure("wait for an event", &error))?;
        match self.ops().get_async_event() {
            Err(error) if error.status() == Status::FAIL => Ok(None), // None waits (EVT-1).
            taken => taken.map(Some),
        }
    }

    /// The descriptor that is readable while an asynchronous event waits.
    pub fn event_fd(&self) -> Result<RawFd> {
        Ok(self.as_event_fd()?.as_raw_fd())
    }

    /// [`event_fd`](Self::event_fd), borrowed.
    #[allow(unsafe_code)]
    pub fn as_event_fd(&self) -> Result<BorrowedFd<'_>> {
        let fd = self.ops().async_fd()?;
        if fd < 0 {
            let reason = "the device has no descriptor for events";
            return Err(Error::new(Status::from_raw(libc::EBADF), reason));
        }
        // SAFETY: The provider keeps it open until the context is deleted.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        sys::set_nonblocking(fd).map_err(|error| sys::failure("set up for events", &error))?;
        Ok(fd)
    }

    /// The EID behind a network address.
    pub fn eid_of(&self, addr: &NetAddr) -> Result<Eid> {
        self.ops().get_eid_by_ip(addr)
    }

    /// The network address behind an EID.
    pub fn addr_of(&self, eid: Eid) -> Result<NetAddr> {
        self.ops().get_ip_by_eid(eid)
    }

    /// The MAC address that it sends from. soft-urma has none, and refuses.
    pub fn source_mac(&self) -> Result<[u8; 6]> {
        self.ops().get_smac()
    }

    /// The MAC address of the next hop towards `addr`. soft-urma refuses.
    pub fn next_hop_mac(&self, addr: &NetAddr) -> Result<[u8; 6]> {
        self.ops().get_dmac(addr)
    }

    /// The handles of up to `capacity` transport paths, for [`import_over`](Self::import_over).
    pub fn tp_list(&self, query: &TpQuery, capacity: u32) -> Result<Vec<u64>> {
        self.ops().get_tp_list(query, capacity)
    }

    /// The UB-over-Ethernet attributes of a transport path. soft-urma has none, and refuses.
    pub fn tp_attr(&self, tp_handle: u64) -> Result<TpAttrValue> {
        self.ops().get_tp_attr(tp_handle)
    }

    /// Sets the UB-over-Ethernet attributes of a transport path. soft-urma refuses.
    pub fn set_tp_attr(&self, tp_handle: u64, value: &TpAttrValue) -> Result<()> {
        self.ops().set_tp_attr(tp_handle, value)
    }
}

debug_as!(Context, |context| (&context.device().name, context.eid()));

impl Drop for Inner {
    fn drop(&mut self) {
        let deleted = self.urma.provider().delete_context(&*self.ops);
        leak_on_error!(deleted, "a context", self.ops, self.urma);
    }
}
