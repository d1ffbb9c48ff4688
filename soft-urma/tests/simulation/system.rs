//! Plays a scenario on the simulated network, and tells the ledger all that it does and sees.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use soft_urma::sim::Network;
use soft_urma::{Faults, SoftProvider};
use urma_provider_api::*;

use crate::ledger::{Ledger, Outcome, Queue, STILL};
use crate::posting::Registration;
use crate::scenario::{Action, Addresses, JETTIES, Place, Post, Scenario, Setup, Verb, Weather};

pub(crate) const DEPTH: u32 = 48;
pub(crate) const MAX_INLINE: u32 = 256;
const MODES: [TransMode; JETTIES] = [TransMode::Rm, TransMode::Rm, TransMode::Rc, TransMode::Um];
/// Time for each request of a full queue to wait out the longest `err_timeout` in turn.
const PATIENCE: Duration = Duration::from_secs(70 * DEPTH as u64);

/// All that a run showed.
#[derive(Default, PartialEq)]
pub(crate) struct Trace {
    /// When each record was polled, its `user_ctx` and its status.
    pub(crate) records: Vec<(Duration, u64, CrStatus)>,
    pub(crate) counters: Vec<Counters>,
    pub(crate) elapsed: Duration,
}

pub(crate) struct Process {
    provider: SoftProvider,
    pub(crate) context: Arc<dyn Ops>,
    jfc: JfcHandle,
    queues: Vec<usize>,
    pub(crate) is_alive: bool,
    pub(crate) imports: BTreeMap<Place, (usize, TargetHandle)>,
    pub(crate) counter: Option<usize>,
}

/// The handles and state of a queue of the ledger.
pub(crate) struct Jetty {
    pub(crate) process: usize,
    pub(crate) handle: JettyHandle,
    pub(crate) jfr: JfrHandle,
    pub(crate) binding: Option<(usize, TargetHandle)>,
    state: JettyState,
    /// The marker of its state has been polled.
    is_drained: bool,
}

pub(crate) struct System {
    /// Declared before the ledger, so that they stop before their memory goes.
    pub(crate) processes: Vec<Process>,
    pub(crate) ledger: Ledger,
    pub(crate) setup: Setup,
    network: Network,
    /// The process on each host.
    running: Vec<usize>,
    pub(crate) jetties: Vec<Jetty>,
    pub(crate) request_segments: Vec<Registration>,
    pub(crate) receive_segments: Vec<Registration>,
    pub(crate) cell_segments: Vec<Registration>,
    pub(crate) last_cells: BTreeMap<(usize, usize), usize>,
    faults: Faults,
    trace: Trace,
}

pub(crate) fn run(Scenario { setup, actions }: &Scenario) -> Trace {
    let mut system = System::new(*setup);
    actions.iter().for_each(|&action| system.act(action));
    system.finish()
}

impl System {
    fn new(setup: Setup) -> Self {
        let network = Network::new(setup.seed);
        network.set_mtu(setup.mtu);
        network.set_socket_buffer(setup.socket_buffer);
        let mut system = Self {
            processes: Vec::new(),
            ledger: Ledger::default(),
            setup,
            network,
            running: Vec::new(),
            jetties: Vec::new(),
            request_segments: Vec::new(),
            receive_segments: Vec::new(),
            cell_segments: Vec::new(),
            last_cells: BTreeMap::new(),
            faults: Faults::default(),
            trace: Trace::default(),
        };
        system.running = (0..setup.hosts).map(|host| system.start(host)).collect();
        system.act(Action::Weather(setup.weather));
        system
    }

    pub(crate) fn host(&self, host: usize) -> usize {
        host % self.setup.hosts
    }

    pub(crate) fn queue_at(&self, (host, slot): Place) -> usize {
        self.processes[self.running[self.host(host)]].queues[slot]
    }

    fn places(&self) -> impl Iterator<Item = Place> + use<> {
        (0..self.setup.hosts).flat_map(|host| (0..JETTIES).map(move |slot| (host, slot)))
    }

    fn context_of(&self, queue: usize) -> &dyn Ops {
        &*self.processes[self.jetties[queue].process].context
    }

    fn ip(&self, host: usize) -> IpAddr {
        let last = self.host(host) as u8 + 1;
        match self.setup.addresses {
            Addresses::Loopback => [127, 0, 0, last].into(),
            Addresses::V4 => [10, 0, 0, last].into(),
            Addresses::V6 => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, last.into()).into(),
        }
    }

    fn start(&mut self, host: usize) -> usize {
        let (process, provider) = (self.processes.len(), self.network.node(self.ip(host)));
        provider.init(&Default::default()).unwrap();
        provider.set_faults(self.faults.clone()).unwrap();
        let context = provider
            .create_context(&provider.devices().unwrap()[0], 0)
            .unwrap();
        let jfc = context
            .create_jfc(&JfcCfg::new(2 * (DEPTH + 2) * JETTIES as u32))
            .unwrap()
            .handle;
        self.processes.push(Process {
            provider,
            context,
            jfc,
            queues: Vec::new(),
            is_alive: true,
            imports: BTreeMap::new(),
            counter: None,
        });
        self.processes[process].queues = (0..JETTIES)
            .map(|slot| self.create_queue(process, (host, slot)))
            .collect();
        process
    }

    fn create_queue(&mut self, process: usize, (host, slot): Place) -> usize {
        let Process { context, jfc, .. } = &self.processes[process];
        let (setup, mode) = (self.setup.jetties[slot], MODES[slot]);
        let mut jfr = JfrCfg::new(*jfc, mode, DEPTH);
        (jfr.max_sge, jfr.min_rnr_timer) = (3, setup.min_rnr_timer);
        let jfr = context.create_jfr(&jfr).unwrap().handle;
        let mut cfg = JettyCfg::new(JfsCfg::new(*jfc, mode, DEPTH), jfr);
        cfg.id = if setup.well_known {
            100 + slot as u32
        } else {
            0
        };
        (cfg.jfs.max_sge, cfg.jfs.max_inline_data) = (3, MAX_INLINE);
        (cfg.jfs.rnr_retry, cfg.jfs.err_timeout) = (setup.rnr_retry, setup.err_timeout);
        cfg.jfs
            .flags
            .set(JfsFlags::ERROR_SUSPEND, setup.error_suspend);
        let JettyInfo { handle, id, .. } = context.create_jetty(&cfg).unwrap();
        self.jetties.push(Jetty {
            process,
            handle,
            jfr,
            binding: None,
            state: JettyState::Ready,
            is_drained: false,
        });
        self.ledger.queues.push(Queue {
            host: self.host(host),
            id,
            mode,
            setup,
            bound_to: None,
            pending: Default::default(),
            busy_since: Default::default(),
            waiting_since: Duration::ZERO,
            posted: Vec::new(),
            halted_until: 0,
            deaf_until: 0,
            jfr_failed_until: 0,
            deleted_at: None,
            shortest_receive: usize::MAX,
            lost_receive_memory: false,
        });
        self.jetties.len() - 1
    }

    fn act(&mut self, action: Action) {
        self.ledger.tick += 1;
        self.ledger.now = self.network.elapsed();
        match action {
            Action::Post(post) => {
                (0..post.burst).for_each(|nth| self.post(&post, post.verbs[usize::from(nth % 2)]))
            }
            Action::Receive(place, count, short) => {
                (0..count).for_each(|_| self.post_receive(self.queue_at(place), short))
            }
            Action::Wait(micros) => self.wait(Duration::from_micros(micros.into())),
            Action::Poll => self.poll(),
            Action::UnregisterLocal(age) => {
                if let Some(number) = self.ledger.requests.len().checked_sub(age + 1) {
                    self.unregister(self.request_segments[number]);
                    self.ledger.requests[number].lost_local_memory = true;
                    self.ledger.requests[number].local.release();
                }
            }
            Action::UnregisterRemote(age) => {
                if let Some(cell) = self.ledger.cells.len().checked_sub(age + 1) {
                    self.unregister(self.cell_segments[cell]);
                    self.ledger.cells[cell].buffer.release();
                }
            }
            Action::UnregisterReceive(place) => {
                let queue = self.queue_at(place);
                if let Some(&index) = self.ledger.queues[queue].posted.first() {
                    self.unregister(self.receive_segments[index]);
                    self.ledger.queues[queue].lost_receive_memory = true;
                    self.ledger.receives[index].buffer.release();
                }
            }
            Action::Suspend(place) => self.halt(self.queue_at(place), JettyState::Suspended),
            Action::Fail(place) => self.halt(self.queue_at(place), JettyState::Error),
            Action::FailJfr(place) => {
                let queue = self.queue_at(place);
                self.modify_jfr(queue, JfrState::Error);
                self.ledger.queues[queue].jfr_failed_until = STILL;
            }
            Action::Recover(place) => self.recover(self.queue_at(place)),
            Action::Replace(place) => self.replace(place),
            Action::Restart { host, crash } => self.restart(self.host(host), crash),
            Action::Reimport(host) => {
                let process = self.running[self.host(host)];
                self.processes[process].imports.clear();
            }
            Action::Cut(from, to) => {
                self.network.partition_one_way(self.ip(from), self.ip(to));
                let (from, to) = (self.host(from), self.host(to));
                for (one, other) in [(from, to), (to, from)] {
                    self.ledger.cuts[one][other]
                        .since
                        .get_or_insert(self.ledger.now);
                }
            }
            Action::Repair => {
                self.network.repair();
                for cuts in self.ledger.cuts.as_flattened_mut() {
                    cuts.ended
                        .extend(cuts.since.take().map(|since| since..self.ledger.now));
                }
            }
            Action::Outage {
                post,
                millis,
                both_ways,
            } => {
                let (from, to) = (post.from.0, post.to.0);
                self.act(Action::Cut(from, to));
                if both_ways {
                    self.act(Action::Cut(to, from));
                }
                let again = Post {
                    same_memory: true,
                    ..post
                };
                for action in [
                    Action::Post(post),
                    Action::Wait(millis * 1000),
                    Action::Poll,
                    Action::Repair,
                    Action::Post(again),
                ] {
                    self.act(action);
                }
            }
            Action::Weather(weather) => self.set_weather(weather),
        }
    }

    fn set_weather(&mut self, weather: Weather) {
        let Self { faults, ledger, .. } = self;
        [faults.loss, faults.dup, faults.reorder, faults.corrupt] =
            [weather.loss, weather.dup, weather.reorder, weather.corrupt].map(f64::from);
        [faults.delay, faults.jitter] =
            [weather.delay, weather.jitter].map(|micros| Duration::from_micros(micros.into()));
        ledger.stormy_until = if weather.loss + weather.corrupt > 10 {
            STILL
        } else {
            ledger.stormy_until.min(ledger.tick)
        };
        for &process in &self.running {
            self.processes[process]
                .provider
                .set_faults(faults.clone())
                .unwrap();
        }
    }

    /// It may have been unregistered before, or have gone with its context.
    fn unregister(&self, (process, segment): Registration) {
        _ = self.processes[process]
            .context
            .unregister_seg(segment.handle);
    }

    fn modify(&mut self, queue: usize, state: JettyState) {
        self.context_of(queue)
            .modify_jetty(
                self.jetties[queue].handle,
                &JettyAttr::new(Some(state), None),
            )
            .unwrap();
        self.jetties[queue].state = state;
        self.jetties[queue].is_drained = false;
    }

    fn modify_jfr(&self, queue: usize, state: JfrState) {
        self.context_of(queue)
            .modify_jfr(self.jetties[queue].jfr, &JfrAttr::new(Some(state), None))
            .unwrap();
    }

    fn halt(&mut self, queue: usize, state: JettyState) {
        if ![state, JettyState::Error].contains(&self.jetties[queue].state) {
            self.modify(queue, state);
            self.ledger.queues[queue].halted_until = STILL;
            if state == JettyState::Error {
                self.ledger.queues[queue].deaf_until = STILL;
            }
        }
    }

    fn recover(&mut self, queue: usize) {
        self.poll();
        let tick = self.ledger.tick;
        if self.jetties[queue].is_drained {
            if self.jetties[queue].state == JettyState::Error {
                self.modify(queue, JettyState::Reset);
            }
            self.modify(queue, JettyState::Ready);
            let queue = &mut self.ledger.queues[queue];
            queue.halted_until = tick;
            queue.deaf_until = queue.deaf_until.min(tick);
        }
        if self.ledger.queues[queue].jfr_failed_until == STILL {
            assert_eq!(
                self.ledger.queues[queue].posted, [0; 0],
                "a JFR in ERROR kept receives"
            );
            self.modify_jfr(queue, JfrState::Reset);
            self.modify_jfr(queue, JfrState::Ready);
            self.ledger.queues[queue].jfr_failed_until = tick;
        }
    }

    fn replace(&mut self, place: Place) {
        let queue = self.queue_at(place);
        let (
            context,
            &Jetty {
                process,
                handle,
                jfr,
                binding,
                ..
            },
        ) = (self.context_of(queue), &self.jetties[queue]);
        if binding.is_some() {
            context.unbind_jetty(handle).unwrap();
        }
        context.delete_jetty(handle).unwrap();
        context.delete_jfr(jfr).unwrap();
        self.ledger.on_deleted(queue);
        self.processes[process].queues[place.1] = self.create_queue(process, place);
    }

    fn restart(&mut self, host: usize, crash: bool) {
        let process = self.running[host];
        match crash {
            true => self.network.crash(self.ip(host)),
            false => self.processes[process].provider.uninit().unwrap(),
        }
        self.processes[process].is_alive = false;
        self.processes[process]
            .queues
            .iter()
            .for_each(|&queue| self.ledger.on_deleted(queue));
        for (cell, _) in self
            .ledger
            .cells
            .iter_mut()
            .zip(&self.cell_segments)
            .filter(|(_, segment)| segment.0 == process)
        {
            cell.buffer.release();
        }
        self.running[host] = self.start(host);
    }

    /// Takes the records that there are, and flushes the queues whose markers have come.
    fn poll(&mut self) {
        let mut crs = [Cr::default(); 32];
        let began = self.network.elapsed();
        for process in self.running.clone() {
            let (context, jfc) = (
                self.processes[process].context.clone(),
                self.processes[process].jfc,
            );
            loop {
                let count = context.poll_jfc(jfc, &mut crs).unwrap();
                crs[..count]
                    .iter()
                    .for_each(|cr| self.on_record(process, cr));
                if count < crs.len() {
                    break;
                }
            }
            for queue in self.processes[process].queues.clone() {
                while self.jetties[queue].is_drained
                    && !self.ledger.queues[queue].pending.is_empty()
                {
                    match context
                        .flush_jetty(self.jetties[queue].handle, &mut crs)
                        .unwrap()
                    {
                        0 => self.ledger.on_flushed(queue),
                        count => crs[..count]
                            .iter()
                            .for_each(|cr| self.on_record(process, cr)),
                    }
                }
            }
        }
        self.ledger.on_polled(began);
    }

    fn on_record(&mut self, process: usize, cr: &Cr) {
        self.ledger.now = self.network.elapsed();
        self.trace
            .records
            .push((self.network.elapsed(), cr.user_ctx, cr.status));
        if cr.is_recv() {
            return self.ledger.on_receive_record(cr);
        }
        let is_named =
            |&queue: &usize| cr.queue == Some(QueueHandle::Jetty(self.jetties[queue].handle));
        let queue = self.processes[process]
            .queues
            .iter()
            .copied()
            .find(is_named);
        let queue = queue.expect("a record names a jetty that exists");
        let jetty = &mut self.jetties[queue];
        match cr.status {
            CrStatus::WR_SUSPEND_DONE if jetty.state == JettyState::Error => {}
            CrStatus::WR_SUSPEND_DONE | CrStatus::WR_FLUSH_ERR_DONE => {
                assert!(!jetty.is_drained, "a marker came twice");
                if jetty.state == JettyState::Ready {
                    assert!(
                        self.ledger.queues[queue].setup.error_suspend,
                        "a marker came unasked"
                    );
                    jetty.state = JettyState::Suspended;
                }
                jetty.is_drained = true;
            }
            _ => self.ledger.on_send_record(queue, cr),
        }
    }

    /// Gives each waiting message a receive, as retrying through a long wait would only take time.
    fn supply_receives(&mut self) {
        for queue in self
            .places()
            .map(|place| self.queue_at(place))
            .collect::<Vec<_>>()
        {
            let Ledger {
                queues, requests, ..
            } = &self.ledger;
            let address = |queue: usize| (queues[queue].id.eid, queues[queue].id.id);
            let waiting = requests.iter().filter(|request| {
                request.takes_receive()
                    && request.arrival.is_none()
                    && request.outcome == Outcome::Pending
                    && address(request.target) == address(queue)
            });
            let wanted = if queues[queue].jfr_failed_until == STILL {
                0
            } else {
                waiting.count()
            };
            (queues[queue].posted.len()..wanted).for_each(|_| self.post_receive(queue, false));
        }
    }

    fn wait(&mut self, time: Duration) {
        let (end, mut step) = (self.network.elapsed() + time, Duration::from_millis(20));
        while self.network.elapsed() + step < end {
            self.network.advance(step);
            self.poll();
            self.supply_receives();
            step *= 4;
        }
        self.network
            .advance(end.saturating_sub(self.network.elapsed()));
    }

    /// Waits until every signalled request has its record.
    fn settle(&mut self) {
        let (deadline, mut step) = (self.network.elapsed() + PATIENCE, Duration::from_micros(20));
        loop {
            self.poll();
            let Ledger {
                queues, requests, ..
            } = &self.ledger;
            let Some(&number) = queues
                .iter()
                .flat_map(|queue| &queue.pending)
                .find(|&&number| requests[number].signalled)
            else {
                return;
            };
            assert!(
                self.network.elapsed() < deadline,
                "request {number} hangs although the faults have ended"
            );
            self.supply_receives();
            self.network.advance(step);
            step += step / 2;
        }
    }

    fn datagrams_sent(&self) -> u64 {
        self.processes
            .iter()
            .map(|process| process.provider.counters().get("datagrams_sent").unwrap())
            .sum()
    }

    /// Ends the faults. Then all must end, all must work again, and the network must fall silent.
    fn finish(mut self) -> Trace {
        self.act(Action::Repair);
        self.act(Action::Weather(Weather::default()));
        self.settle();
        for place in self.places() {
            self.act(Action::Fail(place));
            self.act(Action::FailJfr(place));
        }
        self.places()
            .for_each(|place| self.act(Action::Recover(place)));
        for from in 0..self.setup.hosts {
            self.act(Action::Reimport(from));
            for to in 0..self.setup.hosts {
                self.act(Action::Post(Post::plain(
                    (from, 0),
                    (to, 0),
                    Verb::WriteImm,
                )));
            }
        }
        self.settle();
        self.wait(Duration::from_secs(200));
        // A process that has crashed still runs here, unheard, and may have requests to give up.
        self.processes
            .iter()
            .filter(|process| !process.is_alive)
            .for_each(|process| process.provider.uninit().unwrap());
        let sent = self.datagrams_sent();
        self.network.advance(Duration::from_secs(200));
        assert_eq!(
            self.datagrams_sent(),
            sent,
            "the network never falls silent"
        );

        self.poll();
        self.ledger.check_end();
        self.trace.counters = self
            .processes
            .iter()
            .map(|process| process.provider.counters())
            .collect();
        self.trace.elapsed = self.network.elapsed();
        self.trace
    }
}
