//! Printing that fails with an error, where `println!` would panic on a closed pipe.

/// Prints a line to stdout, or returns from the enclosing function with an error.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        let written = writeln!(std::io::stdout(), $($format)*);
        anyhow::Context::context(written, "cannot write to stdout")?
    }};
}
