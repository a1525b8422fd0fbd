"""Which appeals, terms and associations are rising or fading."""
