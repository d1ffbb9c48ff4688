//! Completion events, asynchronous events and notifications.

use std::os::fd::RawFd;

use crate::{
    JettyGrpHandle, JettyHandle, JfcHandle, JfceHandle, JfrHandle, JfsHandle, NotifierHandle,
    Status, TargetHandle,
};

record! {
    /// A channel of completion events.
    #[derive(Copy)]
    pub struct JfceInfo {
        /// Names it in calls.
        pub handle: JfceHandle,
        /// Readable while an event waits, with a new edge for each. Open until the JFCE is deleted.
        pub fd: RawFd,
    }
}

numbered_enum! {
    /// What an asynchronous event reports.
    pub enum EventType {
        /// A JFC overflowed (JFC-6).
        JfcErr = 0 "JFC_ERR",
        /// A JFS failed.
        JfsErr = 1 "JFS_ERR",
        /// A JFR failed.
        JfrErr = 2 "JFR_ERR",
        /// A JFR fell below its `rx_threshold` (EVT-4).
        JfrLimit = 3 "JFR_LIMIT",
        /// A jetty failed.
        JettyErr = 4 "JETTY_ERR",
        /// A jetty fell below its `rx_threshold`.
        JettyLimit = 5 "JETTY_LIMIT",
        /// A message came for a group with no usable member (GRP-5).
        JettyGrpErr = 6 "JETTY_GRP_ERR",
        /// A port came up.
        PortActive = 7 "PORT_ACTIVE",
        /// A port went down.
        PortDown = 8 "PORT_DOWN",
        /// The device failed for good.
        DevFatal = 9 "DEV_FATAL",
        /// An EID changed.
        EidChange = 10 "EID_CHANGE",
    }
}

/// What an asynchronous event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// A JFC.
    Jfc(JfcHandle),
    /// A JFS.
    Jfs(JfsHandle),
    /// A JFR.
    Jfr(JfrHandle),
    /// A jetty.
    Jetty(JettyHandle),
    /// A jetty group.
    JettyGrp(JettyGrpHandle),
    /// A port, by number.
    Port(u32),
    /// An EID, by index.
    Eid(u32),
    /// The whole device.
    Device,
}

record! {
    /// Something that happened outside any request.
    #[derive(Copy)]
    pub struct AsyncEvent {
        /// What happened.
        pub event_type: EventType,
        /// To what.
        pub element: Element,
    }
}

record! {
    /// A channel for the results of asynchronous imports and binds.
    #[derive(Copy)]
    pub struct NotifierInfo {
        /// Names it in calls.
        pub handle: NotifierHandle,
        /// Readable while a result waits. Open until the notifier is deleted.
        pub fd: RawFd,
    }
}

/// The call that a notification answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NotifySubject {
    /// The import of this target.
    Import(TargetHandle),
    /// The bind of this jetty.
    Bind(JettyHandle),
}

record! {
    /// The result of an asynchronous import or bind.
    #[derive(Copy)]
    pub struct Notify {
        /// The call.
        pub subject: NotifySubject,
        /// How it ended.
        pub status: Status,
        /// The call's.
        pub user_ctx: u64,
    }
}
