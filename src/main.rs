sheepdog::before_runtime!(sheepdog::cli::local_hook);

fn main() -> std::process::ExitCode {
    sheepdog::sys::spawn::as_main(sheepdog::cli::main)
}
