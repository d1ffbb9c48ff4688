//! What all the ways of importing, advising and binding have in common.
#![allow(unsafe_code)]

use std::ffi::c_int;

use urma_abi::*;
use urma_provider_api::*;

use crate::{
    context::{Context, Control, Unary},
    function::Function,
    objects::{Handle, State},
    queue::order_for,
};

type Advise<C> = Function<unsafe extern "C" fn(*mut C, *mut urma_target_jetty_t) -> c_int>;

pub(super) fn as_jfr(remote: &RJetty) -> RJetty {
    let mut remote = *remote;
    remote.target_type = TargetType::Jfr;
    remote
}

/// The token to pass. The pointer to it is never null, since a driver may follow it (TOK-3).
pub(super) fn required_token(policy: TokenPolicy, token: Option<Token>) -> Result<urma_token_t> {
    if token.is_none() && policy != TokenPolicy::None {
        return Err(Error::invalid(format!(
            "the token policy is {policy}, so the import needs a token"
        )));
    }
    Ok(token.unwrap_or_default().into())
}

impl Context {
    /// Lends `call` the descriptor, as a `urma_rjetty_t` or `urma_rjfr_t`, and the token.
    pub(super) fn import<Descriptor: Layout + for<'a> From<&'a RJetty>>(
        &self,
        _: &Control<'_>,
        remote: &RJetty,
        token: Option<Token>,
        call: impl FnOnce(*mut Descriptor, *mut urma_token_t) -> Result<*mut urma_target_jetty_t>,
    ) -> Result<TargetInfo> {
        let (mut remote, abi) = (*remote, self.library.abi);
        let mut token = required_token(remote.token_policy, token)?;
        remote.order_type = order_for(abi, remote.order_type, remote.trans_mode);
        let mut descriptor = InAbi::new(abi, Descriptor::from(&remote));
        let target = call(descriptor.as_mut_ptr(), &mut token)?;
        let handle = self.objects.write().insert(target, State::Active);
        remote.order_type = remote.order_type.resolve(remote.trans_mode);
        // SAFETY: the library has just made it, and this field has one place in every ABI.
        Ok(TargetInfo::new(handle, remote, unsafe { (*target).tp.tpn }))
    }

    pub(super) fn advise<H: Handle>(
        &self,
        queue: H,
        target: TargetHandle,
        function: Advise<H::C>,
    ) -> Result<()> {
        let control = self.control()?;
        let (queue, target) = (self.find(&control, queue)?, self.find(&control, target)?);
        // SAFETY: both objects are live.
        function.status(|f| unsafe { f(queue, target) })
    }

    /// Lends `call` the two objects, and notes the binding that it made.
    pub(super) fn bind(
        &self,
        control: &Control<'_>,
        jetty: JettyHandle,
        target: TargetHandle,
        call: impl FnOnce(*mut urma_jetty_t, *mut urma_target_jetty_t) -> Result<()>,
    ) -> Result<()> {
        if self.objects.read().get(target)?.pending_on.is_some() {
            // Should the import fail, the library frees it, bound or not (IMP-20).
            return Err(Error::new(
                Status::EAGAIN,
                "the import's notification has not been taken",
            ));
        }
        call(self.find(control, jetty)?, self.find(control, target)?)?;
        self.reread(control, jetty).map(drop)
    }

    pub(super) fn unbind(&self, jetty: JettyHandle, function: Unary<JettyHandle>) -> Result<()> {
        let control = self.control()?;
        let raw = self.objects.read().get(jetty)?.pointer();
        // Posts must stop before the library clears its pointer to the target (IMP-16).
        self.objects.write().update(jetty, |it| {
            it.facts.connection = it.facts.connection.map(|_| 0)
        });
        // SAFETY: the jetty is live.
        let result = function.status(|f| unsafe { f(raw) });
        self.reread(&control, jetty)?;
        result
    }
}
