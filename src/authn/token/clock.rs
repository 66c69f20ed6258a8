//! Time as tokens state it.

/// Seconds that the apiserver forgives, on a token's times and on an object's deletion.
pub const LEEWAY: i64 = 60;

pub fn unix_now() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}
