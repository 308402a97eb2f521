fn main() -> std::process::ExitCode {
    sheepdog::sys::spawn::as_main(sheepdog::cli::main)
}
