# Writes formulas.csv and formulas.json beside it: Rscript formulas.R
set.seed(21)
n <- 240
d <- data.frame(
  time = 1798761600 + 3600 * (1:n), x = round(runif(n, 1, 30), 2), z = round(rnorm(n), 3),
  g = sample(c("delta", "Beta", "alpha", "gamma"), n, TRUE), h = sample(c("on", "off"), n, TRUE),
  flag = runif(n) < 0.4, cyl = sample(c(4, 6, 12), n, TRUE), w = round(runif(n, 0.5, 2), 2), zero = 0
)
d$g <- factor(d$g, c("alpha", "Beta", "delta", "gamma"))  # As an English locale sorts them.
d$twice <- 2 * d$x + 1
d$y <- with(d, round(
  40 + 0.5 * x + z + as.integer(g) * (1 + x / 10) + 2 * flag + 3 * sin(2 * pi * time / 86400) + rnorm(n), 3
))
write.csv(d, "formulas.csv", row.names = FALSE)

below <- function(x, corner) pmax(corner - x, 0)
above <- function(x, corner) pmax(x - corner, 0)
season <- function(time, period, harmonics) {
  turns <- outer(time %% 86400 / 86400, 1:harmonics)
  do.call(cbind, lapply(1:harmonics, function(i) cbind(sinpi(2 * turns[, i]), cospi(2 * turns[, i]))))
}
formulas <- c(
  "y ~ 1", "y ~ g", "y ~ h", "y ~ x + g", "y ~ x * g", "y ~ g - 1", "y ~ x + g + h - 1", "y ~ x:g",
  "y ~ g + x:g", "y ~ g * h", "y ~ x * g * h", "y ~ (x + z + h)^2", "y ~ x * z - z", "y ~ x:z",
  "log(y) ~ log(x) + sqrt(x) + flag", "y ~ x + I(x^2) + I(x^3) + z", "y ~ poly(x, 2, raw = TRUE) + h",
  "y ~ I(1/x) + log(x + 1) + I((x - 15)^2) + I(x * z)", "y ~ factor(cyl) + x", "y ~ flag * z",
  "y ~ below(x, 15) + above(x, 20) + g", "y ~ below(x, 15):h + z", "y ~ x + season(time, '1d', 3)",
  "y ~ h * season(time, '1d', 1)", "y ~ zero + x + g", "y ~ x + twice + z", "y ~ 0 + x + z"
)
numbers <- function(v) paste0("[", paste(ifelse(is.finite(v), sprintf("%.17g", v), "NaN"), collapse = ","), "]")
texts <- function(v) paste0("[", paste0('"', chartr('"', "'", v), '"', collapse = ","), "]")
object <- function(...) paste0("{", paste0('"', names(c(...)), '":', c(...), collapse = ","), "}")
described <- function(formula, weighted) {
  d$weights <- if (weighted) d$w else rep(1, n)
  fit <- lm(as.formula(formula), d, weights = weights)
  s <- summary(fit)
  table <- anova(fit)
  object(
    formula = paste0('"', formula, '"'), weighted = tolower(weighted), terms = texts(names(coef(fit))),
    coef = numbers(coef(fit)), stderr = numbers(sqrt(diag(vcov(fit)))), intercept_cov = numbers(vcov(fit)[, 1]),
    figures = numbers(c(s$sigma, s$r.squared, s$adj.r.squared, fit$df.residual, AIC(fit), BIC(fit))),
    f = numbers(c(s$fstatistic, NaN)[1]), anova_df = numbers(table$Df), anova_f = numbers(table$`F value`),
    predictions = numbers(suppressWarnings(predict(fit, d[1:3, ], interval = "prediction", weights = 1)))
  )
}
fits <- c(sapply(formulas, described, FALSE), described("y ~ x * g", TRUE))
large <- lm(y ~ x * g + z, d)
nested <- anova(lm(y ~ x + g + z, d), large)
writeLines(
  object(
    fits = paste0("[\n", paste(fits, collapse = ",\n"), "\n]"),
    nested = numbers(c(nested$F[2], nested$`Pr(>F)`[2], nested$Df[2], nested$Res.Df[2])),
    residuals = numbers(quantile(resid(large)))
  ),
  "formulas.json"
)
