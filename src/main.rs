fn main() -> std::process::ExitCode {
    airfield::cli::main()
}
