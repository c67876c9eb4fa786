//! A child process that runs a command from the environment.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How much of the end of standard error a message quotes.
const STDERR_EXCERPT_BYTES: u64 = 600;
pub const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Dropping it kills the process and its descendants, unless it has exited.
pub struct Process {
    pub child: Child,
    stderr: File,
}

impl Process {
    /// The shell reads `command` alone. All data goes through `stdin`.
    pub fn spawn_command(command: &str, stdin: Stdio, stdout: Stdio) -> std::io::Result<Self> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let (mut builder, stderr) = (Command::new(shell), tempfile::tempfile()?);
        builder.args([flag, command]).stdin(stdin).stdout(stdout).stderr(stderr.try_clone()?);
        // In colloq's process group, Ctrl-C would reach the bot and look like a crash.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut builder, 0);
        Ok(Self { child: builder.spawn()?, stderr })
    }

    /// `None` if it is still running after `timeout`.
    pub fn wait_for_exit(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        loop {
            let status = self.child.try_wait().ok().flatten();
            if status.is_some() || started.elapsed() >= timeout {
                return status;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// `description`, followed by the end of standard error.
    pub fn describe_failure(&mut self, description: &str) -> String {
        let length = self.stderr.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = Vec::new();
        let start = SeekFrom::Start(length.saturating_sub(STDERR_EXCERPT_BYTES));
        // The description is still useful if this fails.
        let _ = (self.stderr.seek(start))
            .and_then(|_| (&self.stderr).take(STDERR_EXCERPT_BYTES).read_to_end(&mut bytes));
        match String::from_utf8_lossy(&bytes).trim() {
            "" => description.to_owned(),
            excerpt => format!("{description}; standard error: {excerpt}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            #[cfg(unix)]
            // SAFETY: `killpg` takes no pointer, and the group's id is that of a child not yet reaped.
            unsafe {
                libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL);
            }
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}
