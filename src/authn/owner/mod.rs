//! The secret that `vestibule run` gave its command. Nothing else is let in, not even to a public path.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use futures_util::future::BoxFuture;

use super::authenticator::{Admitted, Authenticator, Credentials, Outcome};
use super::refusal::Reason;

pub struct Owner {
    secret: Box<[u8]>,
}

impl Owner {
    pub fn new(secret: &str) -> Self {
        Self { secret: secret.as_bytes().into() }
    }
}

impl Authenticator for Owner {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        // Directly, the command would be the certificate's user, who may have fewer rights than the kubeconfig's.
        if credentials.certificates.is_some() {
            return Outcome::Refused(Reason::NotOwner.because("the command has sent a client certificate of its own"));
        }
        match credentials.token().map(|bearer| verify_slices_are_equal(bearer.token.expose(), &self.secret)) {
            Some(Ok(())) => Outcome::Accepted(Admitted::Owner),
            _ => Outcome::Refused(Reason::NotOwner.because("the request lacks the command's secret")),
        }
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        Box::pin(async { self.cached(credentials) })
    }
}
