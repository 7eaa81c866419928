//! Where the manager finds what an operator runs.

/// In the `pods` runtime.
pub mod pods {
    use crate::api::hosting::{API_SERVER_PORT, Component};

    pub const TUNNEL_SERVICE: &str = "konnectivity-server";

    pub fn port(component: Component) -> u16 {
        match component {
            Component::Operator => 8080,
            Component::Etcd => 2379,
            Component::ApiServer => API_SERVER_PORT,
            Component::ControllerManager => 10257,
            Component::Scheduler => 10259,
        }
    }

    pub fn etcd_host(pod: &str, namespace: &str) -> String {
        format!("{pod}.etcd.{namespace}.svc")
    }
}

/// In the `processes` runtime.
pub mod processes {
    use std::io;
    use std::path::PathBuf;

    use serde::{Deserialize, Serialize};

    use crate::process::{read_json, write_private};

    /// A control plane's folder. The operator keeps more in it.
    #[derive(Clone)]
    pub struct Folder(pub PathBuf);

    /// Chosen once.
    #[derive(Clone, Serialize, Deserialize)]
    pub struct Ports {
        pub endpoint: u16,
        pub logs: u16,
        /// Client and peer port of each member.
        pub etcd: Vec<[u16; 2]>,
    }

    impl Folder {
        pub fn pid_file(&self, name: &str) -> PathBuf {
            self.0.join(format!("run/{name}.pid"))
        }

        pub fn log(&self, name: &str) -> PathBuf {
            self.0.join(format!("logs/{name}.log"))
        }

        /// The operator restarts what is described here, so the manager removes it to stop a control plane.
        pub fn instances(&self) -> PathBuf {
            self.0.join("instances")
        }

        pub fn ports(&self) -> io::Result<Option<Ports>> {
            read_json(&self.0.join("ports.json"))
        }

        pub fn set_ports(&self, ports: &Ports) -> io::Result<()> {
            write_private(&self.0.join("ports.json"), &serde_json::to_vec(ports)?)
        }
    }
}
