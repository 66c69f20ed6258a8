//! Clients that are served as their own release served them. Real old apiservers say what that was.

mod export;
mod hide;
mod keep;
mod kubectl;
mod openapi;
mod preferences;
mod rights;
mod twins;
