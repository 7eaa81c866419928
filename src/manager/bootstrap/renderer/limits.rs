//! How much rendering may use.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// For one run.
pub const CPU_SECONDS: u64 = 10;
pub const WALL_TIME: Duration = Duration::from_secs(60);
pub const STACK: usize = 8 * MIB;

/// Where a container finds its own memory limit, with cgroup v2 and v1.
const CGROUP_LIMITS: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// How many renderers run at once.
    pub renderers: usize,
    /// The memory of each.
    pub memory: usize,
    /// What one config may come to, as JSON.
    pub output: usize,
    /// What all runs together may hold of that while they apply it.
    pub held: usize,
}

impl Limits {
    pub fn of_this_container() -> Self {
        let read = |path: &&str| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        Self::within(CGROUP_LIMITS.iter().find_map(read).unwrap_or(usize::MAX))
    }

    /// The kubelet has the kernel kill a whole container that passes its limit, so the renderers must stay well below.
    fn within(container: usize) -> Self {
        let for_renderers = container / 4;
        let renderers = (for_renderers / (256 * MIB)).clamp(2, 4);
        let memory = (for_renderers / renderers).clamp(32 * MIB, 256 * MIB);
        let held = (container / 16).clamp(4 * MIB, 128 * MIB);
        Self { renderers, memory, output: held.min(32 * MIB), held }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_shrink_to_fit_the_container() {
        let in_mib = |container| {
            let Limits { renderers, memory, output, held } = Limits::within(container);
            (renderers, memory / MIB, output / MIB, held / MIB)
        };
        assert_eq!(in_mib(usize::MAX), (4, 256, 32, 128));
        assert_eq!(in_mib(1024 * MIB), (2, 128, 32, 64));
        assert_eq!(in_mib(256 * MIB), (2, 32, 16, 16));
    }
}
