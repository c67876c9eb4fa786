fn main() -> std::process::ExitCode {
    // SAFETY: there is no other thread yet.
    unsafe { colloq::shell::disable_memory_statistics() };
    colloq::shell::run_program(std::env::args_os()).into()
}
