# Writes r_columns.rds, r_refused.rds and r_twice.rds. Run it in this folder with Rscript.
library(haven)

good <- tibble::tibble(
  big = bit64::as.integer64(c("3000000000", "-5000000000", NA, "0")),
  moment = .POSIXct(c(86400L, NA, 0L, 60L), tz = "UTC"),
  day = .Date(c(19753L, NA, 0L, 1L)),
  idate = data.table::as.IDate(c("2024-01-31", NA, "1970-01-01", "1970-01-02")),
  span = as.difftime(c(2L, NA, 26L, 50L), units = "hours"),
  clock = hms::hms(c(7200, NA, 0, 90)),
  tagged = labelled(c(1, tagged_na("a"), NA, 2), c(no = 1, yes = 2, refused = tagged_na("a"))),
  whole = labelled(c(1L, NA, 2L, 3L), c(no = 1L, yes = 2L)),
  text = labelled(c("m", "f", NA, "x"), c(male = "m", female = "f")),
  scaled = scale(c(1, 3, NA, 5)),
  with_na = addNA(factor(c("a", NA, "b", "a"))),
  grade = factor(c("low", "high", NA, "low"), c("low", "high"), ordered = TRUE),
  kept = I(c(1.5, 2, NA, 4)),
  named = c(a = 1L, b = NA, c = 3L, d = 4L),
  sorted = .Date(sort(c(3, 2, 1, 0))),
  flag = c(TRUE, NA, FALSE, TRUE),
  word = c("é", NA, "b", "c")
)
saveRDS(good, "r_columns.rds")

refused <- data.frame(y = c(1.5, 2.5), row.names = c("first", "second"))
refused$surv <- survival::Surv(c(1, 2), c(1, 0))
refused$roman <- as.roman(c(4, 9))
refused$matrix <- matrix(1:4, 2)
refused$list <- list(1, 2:3)
refused$never <- .Date(c(0, Inf))
saveRDS(refused, "r_refused.rds")

saveRDS(data.frame(a = 1:2, a = 3:4, check.names = FALSE), "r_twice.rds")
