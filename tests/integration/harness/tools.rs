//! The programs and files that tests need from outside.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use super::{Cmd, airfield};

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folder of a Kubernetes version's binaries, which is installed if need be.
pub fn binaries(version: &str) -> PathBuf {
    airfield("dev binaries").arg(version).run_blocking().unwrap().trim_end().into()
}

/// A program such as kubectl or etcdctl: the one beside the fleet's binaries or from `hack/test`, else on `PATH`.
pub fn tool(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| airfield("dev binaries").run_blocking().unwrap().trim_end().into());
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or(std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    [FOLDER.join(name), cache.join("airfield/tools/bin").join(name), cache.join("airfield/tools-debian").join(name)]
        .into_iter()
        .find(|path| path.exists())
        .unwrap_or_else(|| name.into())
}

/// A `PATH` on which a guide finds `airfield`, kubectl and Helm.
pub fn search_path() -> std::ffi::OsString {
    let programs = [env!("CARGO_BIN_EXE_airfield").into(), tool("kubectl"), tool("helm")];
    let folders = programs.iter().filter_map(|program: &PathBuf| program.parent()).filter(|it| it.is_absolute());
    let inherited: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    std::env::join_paths(folders.map(Path::to_owned).chain(inherited)).unwrap()
}

/// Builds the Go program in a folder of the checkout, such as `tests/go`, and returns a command that runs it.
pub async fn go(folder: &str) -> Cmd {
    // These clients look for races, so they get the threads that hack/test denies to other Go programs.
    Cmd::new(go_program(folder, ".")).env("GOMAXPROCS", "2")
}

/// Builds a package as seen from a folder of the checkout, and returns the program's path.
pub fn go_program(folder: &str, package: &str) -> PathBuf {
    static BUILT: parking_lot::Mutex<Vec<PathBuf>> = parking_lot::Mutex::new(Vec::new());
    let name = format!("{folder}/{}", package.rsplit('/').next().unwrap());
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name.trim_end_matches("/.").replace('/', "-"));
    let mut built = BUILT.lock();
    if !built.contains(&program) {
        // Another run may be building the same file.
        let lock = File::create(program.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        let build = Cmd::new("go").words("build -buildvcs=false -o").arg(&program).arg(package);
        build.current_dir(repository(folder)).run_blocking().unwrap();
        built.push(program.clone());
    }
    program
}

/// The folder of a module that tests/go requires.
pub fn go_module(name: &str) -> PathBuf {
    let list = Cmd::new("go").words("list -m -f {{.Dir}}").arg(name).current_dir(repository("tests/go"));
    list.run_blocking().unwrap().trim_end().into()
}

/// A free loopback port, below those that fleets and the kernel hand out.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(4000..10000)));
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
