"""Check closed forms copied from a paper."""

import nngpverify as nv

arc_cosine = "sqrt(var1*var2)*(sin(theta) + (pi - theta)*cos(theta))/pi"

print(nv.check("relu", arc_cosine).summary)  # twice the kernel
assert nv.check("relu", arc_cosine, scale=2).proved

# A derivative on equal variances, in the paper's own symbols.
report = nv.check(
    "erf",
    "4/(pi*sqrt((1 + 2*q)^2 - 4*q^2*c^2))",
    diff="cov",
    symbols={"q": "var1", "c": "rho"},
    where="var1 == var2",
)
print(report)
assert report.proved
