//! Keeping the allocator's slack small while the budget is in heavy use.
//!
//! mimalloc keeps freed memory for a while, which saves page faults. Among large calls of mixed
//! sizes, what it keeps comes to nearly as much as is in use.

use std::time::Duration;

use crate::engine::Budget;

/// Giving memory back at every free would make a fit several times slower, by page faults.
const INTERVAL: Duration = Duration::from_millis(50);

/// Has freed memory go back to the system, for as long as `budget` is under pressure.
pub(super) async fn trim_under_pressure(budget: Budget) {
    loop {
        if !budget.is_pressed() {
            budget.pressure().await;
        }
        drop(tokio::task::spawn_blocking(|| mimalloc::collect(true)).await);
        tokio::time::sleep(INTERVAL).await;
    }
}
