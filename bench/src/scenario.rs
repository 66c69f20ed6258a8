//! The names of what can be measured.

use clap::ValueEnum;

/// In the order of the report.
#[derive(Clone, Copy, ValueEnum)]
pub enum Scenario {
    GetReplayH2,
    GetReplayH1,
    GetH2load,
    GetRealH2,
    GetRealH1,
    ListReplayJson,
    ListReplayProtobuf,
    ListRealJson,
    ListRealProtobuf,
    Gzip,
    Fanout,
    IdleWatchesH2,
    IdleWatchesH1,
    IdleProcess,
    Handshakes,
    Tokens,
    Rewriter,
    ScaleLists,
    ScaleWatches,
    ScaleIndex,
}

impl Scenario {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no variant is skipped").get_name().to_owned()
    }

    pub fn needs_apiserver(self) -> bool {
        matches!(self, Self::GetRealH2 | Self::GetRealH1 | Self::ListRealJson | Self::ListRealProtobuf)
    }

    pub fn has_peers(self) -> bool {
        use Scenario::*;
        !matches!(self, Gzip | Tokens | Rewriter | ScaleLists | ScaleWatches | ScaleIndex)
    }
}
