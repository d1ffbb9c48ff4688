//! How a case states what it expects.

use std::fmt::{Debug, Display};
use std::panic::Location;

use urma_provider_api::{Error, ListError, Status};

use crate::codec::travels_as;

/// Why a case ended early.
#[derive(Debug)]
pub(crate) enum Stop {
    Failed(String),
    /// It panicked, crashed or hung, which no deviation excuses.
    Broke(String),
    /// The device reports this capability missing.
    Lacks(String),
    /// The run cannot give it what it needs.
    NotRun(String),
}

travels_as! {
    Stop: (u8, String) = |it| match it {
        Self::Failed(text) => (0, text.clone()),
        Self::Broke(text) => (1, text.clone()),
        Self::Lacks(text) => (2, text.clone()),
        Self::NotRun(text) => (3, text.clone()),
    }, |(kind, text)| {
        let kinds = [Self::Failed, Self::Broke, Self::Lacks, Self::NotRun];
        Some(kinds.get(usize::from(kind))?(text))
    };
}

/// In characters. A message may quote a list of any length.
const LONGEST_MESSAGE: usize = 2000;

pub(crate) type Check<T = ()> = Result<T, Stop>;

/// Fails the case unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::check::failure(&format_args!($($message)+)));
        }
    };
}

/// Fails the case unless the first value equals the second.
macro_rules! ensure_eq {
    ($actual:expr, $expected:expr) => {
        $crate::check::equal(stringify!($actual), &$actual, &$expected)?
    };
}

#[track_caller]
pub(crate) fn failure(message: &dyn Display) -> Stop {
    let place = Location::caller();
    let file = place.file().rsplit("src/").next().unwrap_or_default();
    let mut message = message.to_string();
    if let Some((end, _)) = message.char_indices().nth(LONGEST_MESSAGE) {
        message.replace_range(end.., "...");
    }
    Stop::Failed(format!("{message} [{file}:{}]", place.line()))
}

#[track_caller]
pub(crate) fn equal<T: PartialEq + Debug>(what: &str, actual: &T, expected: &T) -> Check {
    ensure!(
        actual == expected,
        "{what} is {actual:?}, expected {expected:?}"
    );
    Ok(())
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        failure(&format_args!("a call was refused: {error}"))
    }
}

impl From<ListError> for Stop {
    #[track_caller]
    fn from(error: ListError) -> Self {
        Error::from(error).into()
    }
}

/// The error of a call that must fail.
#[track_caller]
pub(crate) fn refusal<T, E>(result: Result<T, E>) -> Check<E> {
    match result {
        Ok(_) => Err(failure(&"a call succeeded that must be refused")),
        Err(error) => Ok(error),
    }
}

/// The call must fail, with any status: udma loses most of them (INIT-7).
#[track_caller]
pub(crate) fn fails<T, E>(result: Result<T, E>) -> Check {
    refusal(result).map(drop)
}

/// The call must fail with this status.
#[track_caller]
pub(crate) fn refused<T>(result: Result<T, impl Into<Error>>, status: Status) -> Check {
    let error = refusal(result)?.into();
    ensure!(
        error.status() == status,
        "expected {status}, but the refusal was: {error}"
    );
    Ok(())
}

/// The call must fail with EINVAL.
#[track_caller]
pub(crate) fn invalid<T>(result: Result<T, impl Into<Error>>) -> Check {
    refused(result, Status::EINVAL)
}

/// The result of a helper thread of a case.
pub(crate) fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
