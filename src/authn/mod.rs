//! Turns a request's credentials into a caller, or into the reason why not.
//!
//! A cluster asks an ordered chain of authenticators, as kube-apiserver does. Each is a folder with an
//! [`Authenticator`](authenticator::Authenticator), and a line in `chain.rs`:
//!
//! | Folder | Takes |
//! |---|---|
//! | `certificate` | A client certificate |
//! | `oidc` | A token of an OpenID provider in `--authentication-config`, validated without a call |
//! | `service_account` | A token that the upstream's key signed, validated without a call |
//! | `review` | Any other token, by a TokenReview at the upstream or the host |
//! | `passthrough` | Any token, for the upstream to validate. No other link then lets anyone in |
//! | `owner` | The secret that `vestibule run` gave its command. It is the only link, and refuses all else |
//!
//! `oidc::OtherIssuers` is in every chain, and refuses the tokens of providers that only other clusters trust.
//!
//! `token` is no link. It has what the links for tokens share: JWTs, keys, and the rule for where a token goes.
//! `bound_objects` knows which accounts and pods exist, and `shared_host` has what clusters share of their host.
//! `admission` has the rules for people, which `oidc` and `review` apply, and `fleet` for all clusters at once.

mod access_review;
mod admission;
mod authenticator;
mod binding;
mod bound_objects;
mod caller;
mod certificate;
mod chain;
pub mod diagnosis;
mod digest;
mod fleet;
mod forwarded_token;
mod frequent;
mod impersonation;
mod login;
mod oidc;
mod owner;
mod pass;
mod passthrough;
mod peer_certificates;
mod person;
mod refusal;
mod registry;
pub mod request_header;
mod review;
mod review_gates;
mod service_account;
mod shared_host;
mod stale;
mod token;
mod unauthenticated;

pub use self::access_review::{AccessReviewer, Decision};
pub use self::admission::Admission;
pub use self::authenticator::{Admitted, Credentials, Revocation};
pub use self::caller::{Caller, CallerSource};
pub use self::chain::Authenticators;
pub use self::digest::Digest;
pub use self::fleet::{FleetAuthenticator, Rules};
pub use self::login::Login;
pub use self::oidc::{IssuerSettings, OidcPolicy, issuers_in};
pub use self::pass::Pass;
pub use self::peer_certificates::PeerCertificates;
pub use self::person::Person;
pub use self::refusal::{Reason, Refusal};
pub use self::token::jwt::Jwt;
pub use self::token::key::PublishedKeys;
