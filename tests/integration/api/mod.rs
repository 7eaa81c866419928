//! The fleet API as its clients see it.

mod objects;
mod relay;
mod rules;

mod access;
mod admission;
mod copies;
mod differential;
mod discovery;
mod faults;
mod front_proxy;
mod gitops;
mod go_clients;
mod kubectl;
mod limits;
mod lists;
mod members;
mod names;
mod outages;
mod own_control_plane;
mod placement;
mod projects;
mod recovery;
mod watches;
