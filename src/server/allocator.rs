//! Keeping the allocator's slack small while the budget is in heavy use.
//!
//! mimalloc keeps freed memory for a while, which saves page faults. Among large calls of mixed
//! sizes, what it keeps comes to nearly as much as is in use.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;

use crate::engine::Budget;

/// The pressure is over once it has not been felt for this long.
const CALM: Duration = Duration::from_secs(2);

/// Has freed memory go back to the system at once, for as long as `budget` is under pressure.
pub(super) async fn trim_under_pressure(budget: Budget) {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    loop {
        budget.pressure().await;
        mimalloc::option_set(mi_option_purge_delay, 0);
        mimalloc::collect(true);
        while tokio::time::timeout(CALM, budget.pressure()).await.is_ok() || budget.is_pressed() {}
        mimalloc::option_set(mi_option_purge_delay, usual);
    }
}
