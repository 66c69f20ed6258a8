//! Types the commands of the tutorial and the guides as their pages have them. Each page has a module.

mod gateway;
mod terminal;
