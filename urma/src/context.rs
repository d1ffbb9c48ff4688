//! An open device.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{AsyncEvent, ContextInfo, NetAddr, Ops, TpAttrValue, TpQuery};

use crate::{Counters, Device, DeviceAttr, Eid, Result, Status, Urma, sys};

/// A device, opened on one EID: the parent of every queue, segment and import.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    ops: Arc<dyn Ops>,
    info: ContextInfo,
    device: Device,
    attr: DeviceAttr,
    urma: Urma,
}

impl Context {
    pub(crate) fn open(urma: &Urma, device: &Device, eid_index: u32) -> Result<Self> {
        let attr = urma.query_device(device)?;
        let ops = urma.provider().create_context(device, eid_index)?;
        Ok(Self(Arc::new(Inner {
            info: ops.info(),
            ops,
            device: device.clone(),
            attr,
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
        sys::poll([(self.event_fd()?, libc::POLLIN)], Some(timeout))
            .map_err(|error| sys::failure("wait for an event", &error))?;
        match self.ops().get_async_event() {
            Err(error) if error.status() == Status::FAIL => Ok(None), // None waits (EVT-1).
            taken => taken.map(Some),
        }
    }

    /// The descriptor that is readable while an asynchronous event waits.
    pub fn event_fd(&self) -> Result<RawFd> {
        let fd = self.ops().async_fd()?;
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
