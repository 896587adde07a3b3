//! How much memory the operating system lets this process use.

use std::path::Path;

/// In bytes, the tightest limit of the process's control groups, or else the machine's memory.
pub fn usable_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(&groups, Path::new("/sys/fs/cgroup"))
        .unwrap_or(u64::MAX)
        .min(system.total_memory())
}

/// A limit may be on any ancestor of a group, as with systemd's slices and Slurm's jobs. In a
/// container the group's own path may not exist, and the limit is at the `root`.
fn cgroup_limit(groups: &str, root: &Path) -> Option<u64> {
    let memory_groups = groups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let path = Path::new(path.trim_start_matches('/'));
        match controllers {
            "" => Some((root.to_owned(), path, "memory.max")),
            _ if controllers.split(',').any(|name| name == "memory") => {
                Some((root.join(controllers), path, "memory.limit_in_bytes"))
            }
            _ => None,
        }
    });
    let files = memory_groups.flat_map(|(mount, path, file)| {
        path.ancestors().map(move |group| mount.join(group).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_a_group_and_its_ancestors_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("system.slice/lossd.service/memory.max", "max\n"),
            ("system.slice/memory.max", "3000\n"),
            ("memory/slurm/job_7/memory.limit_in_bytes", "2000\n"),
            ("memory/memory.limit_in_bytes", "9000\n"),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        for (groups, limit) in [
            ("0::/system.slice/lossd.service\n", Some(3000)),
            ("5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/\n", Some(2000)),
            ("4:memory:/docker/0123\n", Some(9000)),
            ("0::/user.slice\n", None),
        ] {
            assert_eq!(cgroup_limit(groups, root.path()), limit, "{groups}");
        }
    }
}
