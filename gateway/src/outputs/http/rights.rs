//! What each route needs, and what each token has.

use axum::http::StatusCode;

use super::problem::Problem;
use crate::store::Caller;
use crate::{Rights, Scope, Tag, TokenInfo};

/// How much a request may change, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Power {
    Read,
    /// Sending and cancelling the command of one device.
    Command,
    Manage,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub(super) power: Power,
    pub(super) scope: Option<Scope>,
    /// It would tell of other devices than a limited token's, or act on them.
    pub(super) whole_fleet: bool,
}

impl Need {
    pub(super) const READ: Self = Self { power: Power::Read, scope: None, whole_fleet: false };
    pub(super) const COMMAND: Self = Self { power: Power::Command, ..Self::READ };
    pub(super) const MANAGE: Self = Self { power: Power::Manage, ..Self::READ };

    pub(super) const fn scope(scope: Scope) -> Self {
        Self { scope: Some(scope), ..Self::MANAGE }
    }

    pub(super) const fn of_whole_fleet(self) -> Self {
        Self { whole_fleet: true, ..self }
    }
}

/// Whom a request comes from.
#[derive(Clone, Debug)]
pub(super) struct Grant {
    actor: String,
    power: Power,
    rights: Rights,
}

/// What a token may do besides reading.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[schema(as = Token)]
pub(super) struct Abilities {
    /// Whether it may send and cancel the commands of one device.
    may_command: bool,
    /// Whether it may make the other changes that need no scope.
    may_manage: bool,
    /// Any of `enrol`, `erase` and `deploy`. Later versions may add more.
    #[schema(value_type = Vec<String>)]
    scopes: Vec<Scope>,
    /// The tag that it is limited to.
    tag: Option<Tag>,
}

impl Grant {
    /// For the token in a file, or for a program on this machine that has none.
    pub(super) fn unnamed(actor: &str, power: Power) -> Self {
        Self { actor: actor.into(), power, rights: Rights::default() }
    }

    pub(super) fn named(TokenInfo { name, rights, .. }: TokenInfo) -> Self {
        let power = if rights.read_only { Power::Read } else { Power::Manage };
        Self { actor: format!("token:{name}"), power, rights }
    }

    pub(super) fn check(&self, need: Need) -> Result<(), Problem> {
        let refuse = |cause: &str| Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", cause));
        // SECURITY: A token changes only what it has the power to.
        if self.power < need.power {
            return refuse(match self.power {
                Power::Read => "this token only reads",
                _ => "this needs a named token, which `fyber token add` makes",
            });
        }
        // SECURITY: Enrolling, erasing and deploying need a scope. [deleted: None]
        let missing: Option<Scope> = need.scope.filter(|scope| !self.rights.scopes.contains(scope));
        if let Some(scope) = missing {
            return refuse(&format!("this needs a token that was made with `--allow {scope}`"));
        }
        // SECURITY: A limited token is kept from the routes that concern the whole fleet.
        if need.whole_fleet && self.rights.tag.is_some() {
            return refuse("this needs a token that is not limited to a tag");
        }
        Ok(())
    }

    pub(super) fn abilities(self) -> Abilities {
        let may = |need| self.check(need).is_ok();
        let (may_command, may_manage) = (may(Need::COMMAND), may(Need::MANAGE));
        let scopes =
            self.rights.scopes.iter().copied().filter(|&it| may(Need::scope(it))).collect();
        Abilities { may_command, may_manage, scopes, tag: self.rights.tag }
    }

    pub(super) fn into_caller(self) -> Caller {
        let may_deploy = self.rights.scopes.contains(&Scope::Deploy);
        Caller { actor: self.actor.into(), within: self.rights.tag, may_deploy }
    }
}
