//! Jetty groups.

use super::matrix::{Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    membership(c);
    delivery(c);
}

struct Group {
    node: Node,
    info: JettyGrpInfo,
    token: Token,
}

impl Group {
    fn new(t: &Bench, policy: GroupPolicy) -> Check<Self> {
        t.need_feature(DeviceFeatures::JETTY_GRP)?;
        let (node, mut cfg) = (t.node()?, JettyGrpCfg::new("conformance", policy));
        (cfg.token_policy, cfg.token) = (TokenPolicy::PlainText, fresh_token());
        Ok(Self {
            info: node.create_jetty_grp(&cfg)?,
            node,
            token: cfg.token,
        })
    }

    fn member(&self) -> Check<End> {
        self.node.end_with(Mode::Rm, &|shape| {
            (shape.group, shape.jfr.token) = (Some(self.info.handle), self.token);
        })
    }

    /// A jetty that asks to join, on a JFR with the group's token unless `adjust` changes it.
    fn candidate(&self, mode: Mode, adjust: fn(&mut JfrCfg)) -> Check<Plan> {
        let mut plan = self.node.plan_in(Kind::Jetty, mode, OrderType::Default)?;
        plan.jfr.token = self.token;
        adjust(&mut plan.jfr);
        plan.jetty.jfr = Some(self.node.create_jfr(&plan.jfr)?.handle);
        plan.jetty.group = Some(self.info.handle);
        Ok(plan)
    }

    fn sender(&self, t: &Bench, token: Token) -> Check<End> {
        let mut remote = RJetty::new(self.info.id, TargetType::JettyGroup, TransMode::Rm);
        (remote.policy, remote.token_policy) = (self.info.cfg.policy, TokenPolicy::PlainText);
        remote.tp_type = t.tp_type();
        let mut end = t.end(Mode::Rm)?;
        end.connect_as(&remote, Some(token))?;
        Ok(end)
    }
}

fn membership(c: &mut Catalog) {
    type Bend = fn(&mut JfrCfg);
    let table: [(&str, Mode, Bend); 4] = [
        ("rc_member", Mode::Rc, |_| {}),
        ("um_member", Mode::Um, |_| {}),
        ("member_with_another_token", Mode::Rm, |jfr| {
            jfr.token.0 ^= 1
        }),
        ("member_with_another_policy", Mode::Rm, |jfr| {
            jfr.token_policy = TokenPolicy::None
        }),
    ];
    for (name, mode, bend) in table {
        c.portable(&format!("{name}_is_refused"), "GRP-1", move |t| {
            invalid(
                Group::new(t, GroupPolicy::HashHint)?
                    .candidate(mode, bend)?
                    .create(),
            )
        });
    }
    c.portable("name_must_be_under_64_bytes", "GRP-2", |t| {
        t.need_feature(DeviceFeatures::JETTY_GRP)?;
        let node = t.node()?;
        node.create_jetty_grp(&JettyGrpCfg::new("n".repeat(63), GroupPolicy::HashHint))?;
        invalid(node.create_jetty_grp(&JettyGrpCfg::new("n".repeat(64), GroupPolicy::HashHint)))
    });
    c.portable(
        "full_group_takes_a_member_only_after_one_leaves",
        "GRP-2 GRP-1",
        |t| {
            let plan = Group::new(t, GroupPolicy::HashHint)?.candidate(Mode::Rm, |_| {})?;
            let size = t.cap().max_jetty_in_jetty_grp;
            ensure!((1..=32).contains(&size), "max_jetty_in_jetty_grp is {size}");
            let members = (0..size)
                .map(|_| plan.create())
                .collect::<Result<Vec<_>>>()?;
            fails(plan.create())?;
            members[0].object.delete(&*plan.node)?;
            plan.create()?;
            Ok(())
        },
    );
    c.portable("group_with_members_cannot_be_deleted", "GRP-2 GRP-1", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let member = group.member()?;
        refused(
            group.node.delete_jetty_grp(group.info.handle),
            Status::ENOPERM,
        )?;
        member.delete_sender()?;
        Ok(group.node.delete_jetty_grp(group.info.handle)?)
    });
    c.pick("repeated_name_makes_a_new_group", "GRP-6", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let second = group
            .node
            .create_jetty_grp(&JettyGrpCfg::new("conformance", GroupPolicy::HashHint))?;
        ensure!(second.id != group.info.id, "both groups are {}", second.id);
        Ok(())
    });
}

/// Sends one message per hint, and returns the index of the member that took each.
fn takers(a: &End, members: &[&End], hints: &[u8]) -> Check<Vec<usize>> {
    members.iter().try_for_each(|member| member.listen(0))?;
    let mut takers = Vec::new();
    for (number, hint) in (0..).zip(hints) {
        a.tell_with(number, &|wr| wr.target_hint = *hint)?;
        a.succeeds(number)?;
        a.node.wait("a member's record", &mut || {
            for (index, member) in members.iter().enumerate() {
                if let Some(cr) = member.node.poll(member.recv_jfc)? {
                    ensure_eq!((cr.status, cr.imm_data), (CrStatus::SUCCESS, number));
                    ensure_eq!(cr.local_id, member.sender.id.id);
                    member.listen(0)?;
                    takers.push(index);
                    return Ok(true);
                }
            }
            Ok(false)
        })?;
    }
    members.iter().try_for_each(|member| member.quiet())?;
    Ok(takers)
}

fn takers_of_three(t: &Bench, policy: GroupPolicy, hints: &[u8]) -> Check<Vec<usize>> {
    let group = Group::new(t, policy)?;
    let members = [group.member()?, group.member()?, group.member()?];
    takers(&group.sender(t, group.token)?, &members.each_ref(), hints)
}

fn delivery(c: &mut Catalog) {
    c.portable("equal_hints_reach_one_member", "GRP-3 GRP-4", |t| {
        let takers = takers_of_three(t, GroupPolicy::HashHint, &[0, 1, 200, 255, 255, 200, 1, 0])?;
        ensure!(
            takers.iter().eq(takers.iter().rev()),
            "the members were {takers:?}"
        );
        Ok(())
    });
    c.pick("hint_is_taken_modulo_the_members", "GRP-4", |t| {
        let takers = takers_of_three(t, GroupPolicy::HashHint, &[0, 1, 2, 3, 254])?;
        ensure_eq!(takers, vec![0, 1, 2, 0, 2]);
        Ok(())
    });
    c.pick("round_robin_takes_each_member_in_turn", "GRP-3", |t| {
        let mut takers = takers_of_three(t, GroupPolicy::RoundRobin, &[0; 6])?;
        ensure_eq!(takers[..3].to_vec(), takers[3..].to_vec());
        takers.sort_unstable();
        ensure_eq!(takers, vec![0, 0, 1, 1, 2, 2]);
        Ok(())
    });
    c.portable("deleted_member_takes_no_message", "GRP-1", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let (gone, left) = (group.member()?, group.member()?);
        gone.delete_sender()?;
        takers(&group.sender(t, group.token)?, &[&left], &[0, 1, 2]).map(drop)
    });
    c.portable("member_is_reached_by_its_own_id_too", "GRP-1", |t| {
        let (member, mut a) = (
            Group::new(t, GroupPolicy::HashHint)?.member()?,
            t.end(Mode::Rm)?,
        );
        a.connect(&member)?;
        a.ping(&member)
    });
    for verb in [Verb::Send, Verb::WriteImm, Verb::Write, Verb::Read] {
        let name = format!("{}_reaches_the_only_member", verb.name());
        c.portable(&name, "GRP-1 TOK-4", move |t| {
            let group = Group::new(t, GroupPolicy::HashHint)?;
            let member = group.member()?;
            let pair = (group.sender(t, group.token)?, member);
            Scene::between(pair, verb, Verb::Send.limit(t, Mode::Rm)?.min(bulk_len(t)))?.succeeds()
        });
    }
    c.pick("stopped_member_is_passed_over", "GRP-4 ST-18", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let (stopped, left) = (group.member()?, group.member()?);
        stopped.drain()?;
        takers(&group.sender(t, group.token)?, &[&left], &[0, 1, 2]).map(drop)
    });
    c.portable("wrong_token_is_refused", "GRP-1 TOK-1", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let (member, a) = (group.member()?, group.sender(t, Token(!group.token.0))?);
        member.listen(1)?;
        // A device may leave rubbish in a posted receive (POST-9).
        let lent = member.scratch.read(0, member.scratch.len() as u32);
        a.tell(1)?;
        a.errs(1)?;
        member.scratch.holds(&[(0, &lent)])
    });
    c.portable("message_to_an_empty_group_raises_an_event", "GRP-5", |t| {
        let group = Group::new(t, GroupPolicy::HashHint)?;
        let a = group.sender(t, group.token)?;
        a.tell(1)?;
        group
            .node
            .raises(EventType::JettyGrpErr, Element::JettyGrp(group.info.handle))?;
        a.errs(1)
    });
}
