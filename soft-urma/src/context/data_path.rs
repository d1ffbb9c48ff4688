//! Posting and polling.
#![allow(unsafe_code)] // Passes the caller's promise about inline data on to the engine.

use urma_provider_api::{
    Cr, DataPathOps, JettyHandle, JfcHandle, JfrHandle, JfsHandle, ListError, RecvWr, Result,
    SendWr, Status,
};

use super::Context;
use crate::engine::control::{RecvHandle, SendHandle};
use crate::engine::{Engine, Topic};
use crate::memory::InlineSource;

type Posted = Result<(), ListError>;

impl Context {
    fn post(&self, name: &str, post: impl FnOnce(&mut Engine) -> Posted) -> Posted {
        let logged = |engine: &mut Engine| {
            post(engine).inspect_err(|stopped| {
                let topic = if stopped.error.status() == Status::ENOMEM {
                    Topic::QueueFull
                } else {
                    Topic::Call
                };
                engine.note_refusal(name, topic, stopped);
            })
        };
        self.runner
            .post(logged)
            .unwrap_or_else(|error| Err(error.at(0)))
    }
}

impl DataPathOps for Context {
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Posted {
        // SAFETY: the caller promises that inline data is readable during this call.
        let inline = unsafe { InlineSource::new() };
        self.post("post_jfs_wr", |engine| {
            engine.post_send(SendHandle::Jfs(jfs), wrs, &inline)
        })
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Posted {
        self.post("post_jfr_wr", |engine| {
            engine.post_recv(RecvHandle::Jfr(jfr), wrs)
        })
    }

    unsafe fn post_jetty_send_wr(&self, jetty: JettyHandle, wrs: &[SendWr<'_>]) -> Posted {
        // SAFETY: the caller promises that inline data is readable during this call.
        let inline = unsafe { InlineSource::new() };
        self.post("post_jetty_send_wr", |engine| {
            engine.post_send(SendHandle::Jetty(jetty), wrs, &inline)
        })
    }

    unsafe fn post_jetty_recv_wr(&self, jetty: JettyHandle, wrs: &[RecvWr<'_>]) -> Posted {
        self.post("post_jetty_recv_wr", |engine| {
            engine.post_recv(RecvHandle::Jetty(jetty), wrs)
        })
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        self.runner.poll(jfc, crs)
    }
}
