// The names of NVIDIA's cards, each of which stands for the profile of its architecture.
#pragma once

#include "base/text.h"
#include "finding/settings.h"
#include "model/profile.h"

typedef struct Card {
    char name[CARD_NAME_SIZE]; // "Quadro FX 1700"
    const Profile *profile;
} Card;

// Case, spaces and a maker's or brand's prefix do not matter, nor do words after the model, such as "Ti" or "80GB".
MUST_CHECK bool card_find(const char *typed, Card *card);

// Appends "did you mean ...?" with the cards whose names are nearest. Gives false if none is near.
bool card_suggest(Text *out, const char *typed);

// The card that the user named, if it is of this profile; else the profile's own.
const char *card_of(const Profile *profile);

// Appends "-arch=sm_11", and which toolkits take that flag unless all that we serve do.
void describe_arch_flag(Text *text, unsigned architecture);
