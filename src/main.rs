fn main() -> std::process::ExitCode {
    sheepdog::cli::main()
}
