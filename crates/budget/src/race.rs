//! Times compiled code against PostgreSQL on the same stream of rows, and says whose turn it is.
//!
//! A round is a stretch in which one side just runs, and then [`LAPS`] laps in which one is timed.

use std::time::Duration;

use crate::account::earnings;

/// How many laps make one measurement.
pub const LAPS: usize = 16;
/// The slowest laps are left out. They have waited for the disk, the client or another process.
const COUNTED_LAPS: usize = 12;
/// More laps than those may have waited. None counts for more than this.
const MOST_TIMES_MEDIAN: f32 = 4.0;
/// Compiled code loses if it takes this much longer.
const TOLERANCE: f32 = 1.04;
/// PostgreSQL is timed again after so many wins, and then after ever more, as the rows may change.
const WINS_BEFORE_REVIEW: u32 = 32;
/// After so many losses in a row, the code is given up.
const MOST_LOSSES: u32 = 5;
/// Or from so many on, once watching PostgreSQL costs more than all the rows earn.
const FEWEST_LOSSES: u32 = 2;
/// What watching costs is an estimate, which is believed up to this share of a lap.
const MOST_WATCHING: f32 = 0.25;

/// Some rows that one side has taken.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    /// How many.
    pub rows: u64,
    /// How long they took in all.
    pub time: Duration,
    /// The part of the time that PostgreSQL would be spared if there were no race.
    pub watching: Duration,
}

/// Who takes the rows.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Side {
    /// The executor and its interpreter.
    Postgres,
    /// Our code.
    Compiled,
}

/// What is known of both sides' speed.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    side: Side,
    has_code: bool,
    /// Nanoseconds per row, as are the paces.
    laps: [f32; LAPS],
    lap_count: usize,
    postgres_pace: f32,
    /// What comes on top of that while the race is on.
    watching_pace: f32,
    /// `None` if it is the code that is to be timed next.
    compiled_pace: Option<f32>,
    wins: u32,
    losses: u32,
}

impl Default for Race {
    fn default() -> Self {
        Self {
            side: Side::Postgres,
            has_code: false,
            laps: [0.0; LAPS],
            lap_count: 0,
            postgres_pace: 0.0,
            watching_pace: 0.0,
            compiled_pace: None,
            wins: 0,
            losses: 0,
        }
    }
}

impl Race {
    /// Whose turn it is.
    #[inline]
    pub fn side(&self) -> Side {
        self.side
    }

    /// Gives the turn to new code, with a clean record.
    pub fn enter_code(&mut self) {
        let Self { postgres_pace, watching_pace, .. } = *self;
        let side = Side::Compiled;
        *self = Self { side, has_code: true, postgres_pace, watching_pace, ..Self::default() };
    }

    /// Ends a stretch. Code that has sat it out gets its turn back.
    pub fn begin_laps(&mut self) {
        if self.has_code && self.compiled_pace.is_none() {
            self.side = Side::Compiled;
        }
    }

    /// Takes in a lap of the current side. True after the last, when [`Self::judge`] is due.
    pub fn lap(&mut self, Lap { rows, time, watching }: Lap) -> bool {
        let [mut pace, watching] =
            [time, watching].map(|time| time.as_secs_f32() * 1e9 / rows.max(1) as f32);
        if self.side == Side::Postgres {
            self.watching_pace = watching.min(pace * MOST_WATCHING);
            pace -= self.watching_pace;
        }
        self.laps[self.lap_count] = pace;
        self.lap_count = (self.lap_count + 1) % LAPS;
        if self.lap_count != 0 {
            return false;
        }
        self.laps.sort_unstable_by(f32::total_cmp);
        let longest = self.laps[LAPS / 2] * MOST_TIMES_MEDIAN;
        let counted = self.laps[..COUNTED_LAPS].iter().map(|lap| lap.min(longest));
        let pace = counted.sum::<f32>() / COUNTED_LAPS as f32;
        match self.side {
            Side::Postgres => self.postgres_pace = pace,
            Side::Compiled => self.compiled_pace = Some(pace),
        }
        true
    }

    /// Chooses the side for the next stretch, and gives its length as a multiple of the usual.
    pub fn judge(&mut self) -> u32 {
        let Some(compiled_pace) = self.compiled_pace else { return 1 };
        let is_ahead = compiled_pace <= self.postgres_pace * TOLERANCE;
        self.wins += u32::from(is_ahead);
        let is_reviewed = self.wins >= WINS_BEFORE_REVIEW && self.wins.is_power_of_two();
        let stretch;
        (self.side, stretch) = match (self.side, is_ahead) {
            // PostgreSQL's pace may be that of other rows, so it has to win on these.
            (Side::Compiled, _) if !is_ahead || is_reviewed => (Side::Postgres, 0),
            (_, true) => {
                // Code that has lost before may only have met a bad measurement of PostgreSQL.
                if std::mem::take(&mut self.losses) > 0 {
                    self.wins = WINS_BEFORE_REVIEW - 2;
                }
                (Side::Compiled, 1)
            }
            (_, false) => {
                (self.losses, self.compiled_pace) = (self.losses + 1, None);
                (Side::Postgres, 1 << (2 * (self.losses - 1)))
            }
        };
        stretch
    }

    /// True if the code has kept its turn after being timed.
    pub fn is_won(&self) -> bool {
        self.side == Side::Compiled && self.compiled_pace.is_some()
    }

    /// True if the code is not to be tried again.
    pub fn is_lost(&self) -> bool {
        self.losses >= MOST_LOSSES
    }

    /// Ends a race that the code is losing, unless `all_rows` pay for watching some of them.
    pub fn end_unless_paid(&mut self, watched_rows: u64, all_rows: u64) {
        let cost = Duration::from_nanos((self.watching_pace * watched_rows as f32) as u64);
        let earned = earnings(self.postgres_time(all_rows), Duration::ZERO);
        if self.losses >= FEWEST_LOSSES && cost > earned {
            self.losses = MOST_LOSSES;
        }
    }

    /// How long PostgreSQL takes for so many rows.
    pub fn postgres_time(&self, rows: u64) -> Duration {
        Duration::from_nanos((self.postgres_pace * rows as f32) as u64)
    }

    /// How much less the code takes for them.
    pub fn saving(&self, rows: u64) -> Duration {
        let saving = self.compiled_pace.map_or(0.0, |pace| self.postgres_pace - pace);
        Duration::from_nanos((saving * rows as f32) as u64)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const ROWS: u64 = 2_000_000;

    fn relative_time(seed: u64, paces: impl Fn(u64) -> [f64; 2]) -> f64 {
        watched_time(seed, 0.0, paces)
    }

    /// The time for all rows, as a share of PostgreSQL's. `paces` gives both sides' at a row, and
    /// PostgreSQL takes `watching` more until the race is lost. Laps are noisy, and one in twenty is
    /// interrupted.
    fn watched_time(seed: u64, watching: f64, paces: impl Fn(u64) -> [f64; 2]) -> f64 {
        let (mut rng, mut race) = (Rng::with_seed(seed), Race::default());
        let (mut row, mut times, mut has_code) = (0, [0.0; 2], false);
        let mut run = |race: &Race, rows: u64| {
            let rows = rows.min(ROWS - row);
            let [theirs, compiled] = paces(row);
            let watched = if race.is_lost() { theirs } else { theirs + watching };
            let ours = [watched, compiled][race.side() as usize];
            let [ours, theirs] = [ours, theirs].map(|pace| pace * rows as f64);
            (row, times) = (row + rows, [times[0] + theirs, times[1] + ours]);
            (rows > 0).then_some((ours, row))
        };
        race.begin_laps();
        while let Some((time, row)) = run(&race, 128) {
            let noise = if rng.u8(..20) == 0 { 50.0 } else { 0.9 + rng.f64() / 5.0 };
            let [time, watching] =
                [time * noise, watching * 128.0].map(|it| Duration::from_nanos(it as u64));
            if race.is_lost() || !race.lap(Lap { rows: 128, time, watching }) {
                continue;
            }
            let stretch = 8192 * u64::from(race.judge());
            race.end_unless_paid(row + stretch, ROWS);
            if !std::mem::replace(&mut has_code, true) {
                race.enter_code();
            }
            run(&race, stretch);
            if !race.is_lost() {
                race.begin_laps();
            }
        }
        times[1] / times[0]
    }

    #[test]
    fn faster_code_keeps_nearly_all_rows_and_slower_code_gets_hardly_any() {
        for seed in 0..20 {
            assert!(relative_time(seed, |_| [90.0, 30.0]) < 0.35);
            assert!(relative_time(seed, |_| [90.0, 180.0]) < 1.02);
        }
    }

    #[test]
    fn code_has_to_beat_postgres_as_it_would_be_without_the_race() {
        for seed in 0..20 {
            assert!(watched_time(seed, 25.0, |_| [90.0, 110.0]) < 1.05);
            assert!(watched_time(seed, 25.0, |_| [90.0, 70.0]) < 0.8);
        }
        let late_gain = |row| [90.0, if row < 30_000 { 180.0 } else { 30.0 }];
        assert!(watched_time(1, 25.0, late_gain) < 0.45, "many rows pay for another try");
    }

    #[test]
    fn the_turn_follows_the_rows_as_they_change() {
        let at = |change: u64, before: [f64; 2], after: [f64; 2]| {
            relative_time(1, |row| if row < change { before } else { after })
        };
        assert!(at(1000, [20.0, 10.0], [900.0, 300.0]) < 0.35, "all rows get dearer");
        assert!(at(20_000, [90.0, 180.0], [90.0, 30.0]) < 0.45, "the code starts to win");
        assert!(at(20_000, [90.0, 30.0], [90.0, 180.0]) < 1.02, "the code starts to lose");
        assert!(at(2048, [900.0, 300.0], [90.0, 180.0]) < 1.2, "PostgreSQL was timed on dear rows");
    }
}
