#include "model/cards.h"

#include "base/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

// A model is listed where no shorter one that begins it has its architecture: "GTX 280M" is, and "RTX 3060 Ti" is not.
static const struct CardFamily {
    uint8_t architecture;
    const char *prefix, *models;
} families[] = {
    {10, "GeForce ", "8800 GTX,8800 GTS,8800 Ultra"},
    {10, "Quadro FX ", "4600,5600"},
    {10, "Tesla ", "C870,D870,S870"},
    {11, "GeForce ",
     "8300,8400,8500,8600,8700M,8800 GT,8800 GS,8800 GTS 512,8800M,9100,9200,9300,9400,9500,9600,9650M,9700M,9800,G100,"
     "G 105M,GT 120,GT 130,GTS 150,GTS 240,GTS 250,GTX 260M,GTX 280M,GTX 285M"},
    {11, "Quadro FX ", "360M,370,380,470,570,580,770M,1600M,1700,1800,2700M,2800M,3600M,3700,3800M,4700"},
    {11, "Quadro NVS ", "130M,135M,140M,150M,160M,290,295,320M,420,450"},
    {12, "GeForce ",
     "205,210,G210,305M,310,315,GT 220,GT 230M,GT 240,GT 320,GT 325M,GT 330M,GT 335M,GT 340,GTS 350M,GTS 360M"},
    {12, "Quadro ", "400,FX 380 LP,FX 380M,FX 880M,FX 1800M,NVS 300,NVS 3100M,NVS 5100M"},
    {13, "GeForce GTX ", "260,275,280,285,295"},
    {13, "Quadro ", "CX,FX 3800,FX 4800,FX 5800"},
    {13, "Tesla ", "C1060,M1060,S1070"},
    {20, "GeForce GTX ", "465,470,480,570,580,590"},
    {20, "Quadro ", "4000,5000,5010M,6000"},
    {20, "Tesla ", "C2050,C2070,C2075,M2050,M2070,M2075,M2090,S2050"},
    {21, "GeForce ",
     "410M,610M,710M,820M,GT 420,GT 425M,GT 430,GT 440,GT 520,GT 525M,GT 530,GT 540M,GT 545,GT 550M,GT 555M,GT 610,GT "
     "620,GT 630,GT 635M,GTS 450,GTX 460,GTX 470M,GTX 550,GTX 560,GTX 570M,GTX 580M,GTX 670M,GTX 675M"},
    {21, "Quadro ", "600,1000M,2000,3000M,4000M,NVS 310,NVS 315,NVS 4200M,NVS 5200M,NVS 5400M"},
    {30, "GeForce ",
     "GT 640,GT 650M,GT 740,GT 750M,GT 755M,GTX 645,GTX 650,GTX 660,GTX 670,GTX 670MX,GTX 675MX,GTX 680,GTX 690,GTX "
     "760,GTX 765M,GTX 770,GTX 780M,GTX 870M,GTX 880M"},
    {30, "Quadro ", "410,K420,K600,K1000M,K1100M,K2000,K2100M,K3000M,K3100M,K4000,K4100M,K4200,K5000,K5100M,NVS 510"},
    {30, "Tesla ", "K10"},
    {32, "Jetson ", "TK1,Tegra K1"},
    {35, "GeForce ", "920M,GT 710,GT 720,GT 730,GTX 780,GTX TITAN,TITAN Black,TITAN Z"},
    {35, "Quadro ", "K510M,K610M,K5200,K6000"},
    {35, "Tesla ", "K20,K40"},
    {37, "Tesla ", "K80"},
    {50, "GeForce ", "830M,840M,920MX,930M,940M,MX110,MX130,GTX 745,GTX 750,GTX 850M,GTX 860M,GTX 950M,GTX 960M"},
    {50, "Quadro ", "K620,K1200,K2200,M500M,M520,M600M,M620,M1000M,M1200,M2000M"},
    {50, "Tesla ", "M10"},
    {52, "GeForce ", "GTX 950,GTX 960,GTX 965M,GTX 970,GTX 980,GTX TITAN X"},
    {52, "Quadro ", "M2000,M2200,M3000M,M4000,M5000,M6000"},
    {52, "Tesla ", "M4,M6,M40,M60"},
    {53, "Jetson ", "Nano,TX1,Tegra X1"},
    {60, "", "Tesla P100,Quadro GP100"},
    {61, "GeForce ", "GT 1010,GT 1030,GTX 1050,GTX 1060,GTX 1070,GTX 1080,MX150,MX230,MX250,MX330,MX350,TITAN X"},
    {61, "Quadro ", "P400,P500,P520,P600,P620,P1000,P2000,P2200,P3000,P3200,P4000,P4200,P5000,P5200,P6000"},
    {61, "Tesla ", "P4,P6,P40"},
    {62, "Jetson ", "TX2,Tegra X2"},
    {70, "", "Tesla V100,Quadro GV100,TITAN V"},
    {72, "Jetson ", "Xavier,AGX Xavier"},
    {75, "GeForce ", "GTX 1630,GTX 1650,GTX 1660,RTX 2060,RTX 2070,RTX 2080,MX450,MX550,TITAN RTX"},
    {75, "Quadro ", "T400,T500,T550,T600,T1000,T1200,T2000,RTX 3000,RTX 4000,RTX 5000,RTX 6000,RTX 8000"},
    {75, "Tesla ", "T4"},
    {80, "", "A30,A100,A800"},
    {86, "GeForce ", "RTX 2050,RTX 3050,RTX 3060,RTX 3070,RTX 3080,RTX 3090,MX570"},
    {86, "RTX ", "A400,A500,A1000,A2000,A3000,A4000,A4500,A5000,A5500,A6000"},
    {86, "", "A2,A10,A16,A40"},
    {87, "Jetson ", "Orin,AGX Orin"},
    {89, "GeForce RTX ", "4050,4060,4070,4080,4090"},
    {89, "RTX ",
     "500 Ada,1000 Ada,2000 Ada,3000 Ada,3500 Ada,4000 Ada,4000 SFF Ada,4500 Ada,5000 Ada,5880 Ada,6000 Ada"},
    {89, "", "L2,L4,L20,L40"},
    {90, "", "H20,H100,H200,H800,GH200"},
    {100, "", "B100,B200,GB200"},
    {103, "", "B300,GB300"},
    {110, "Jetson ", "Thor,AGX Thor,T4000,T5000"},
    {120, "GeForce RTX ", "5050,5060,5070,5080,5090"},
    {120, "RTX PRO ", "500,1000,2000,3000,4000,4500,5000,6000"},
    {121, "", "GB10,DGX Spark"},
};

static const char *const makers[] = {"nvidia",   "geforce", "quadro", "tesla", "jetson",   "asus",
                                     "evga",     "msi",     "pny",    "zotac", "gigabyte", "palit",
                                     "gainward", "leadtek", "galax",  "inno3d"};

// Letters and digits in lower case, less the makers' names. A dash stays between two numbers, as in "1060-6gb".
static void reduce(const char *name, char key[CARD_NAME_SIZE]) {
    size_t length = 0;
    for (bool is_apart = false; *name && length + 2 < CARD_NAME_SIZE; name++) {
        unsigned char letter = *name;
        if (is_apart && length && isdigit(letter) && isdigit((unsigned char)key[length - 1])) key[length++] = '-';
        if (!(is_apart = !isalnum(letter))) key[length++] = (char)tolower(letter);
        key[length] = '\0';
        for (size_t i = 0; i < COUNT_OF(makers); i++)
            if (length && strcmp(key, makers[i]) == 0) length = 0;
    }
    key[length] = '\0';
}

typedef struct CardCursor {
    const struct CardFamily *family;
    const char *model;
    Card card;
    char key[CARD_NAME_SIZE];
} CardCursor;

// Start from a zeroed cursor.
static bool next_card(CardCursor *at) {
    if (!at->family || !*at->model) {
        at->family = at->family ? at->family + 1 : families;
        if (at->family == families + COUNT_OF(families)) return false;
        at->model = at->family->models;
        at->card.profile = profile_of_architecture(at->family->architecture);
    }
    int length = (int)strcspn(at->model, ",");
    snprintf(at->card.name, sizeof at->card.name, "%s%.*s", at->family->prefix, length, at->model);
    at->model += length + (at->model[length] == ',');
    reduce(at->card.name, at->key);
    return true;
}

bool card_find(const char *typed, Card *card) {
    char key[CARD_NAME_SIZE];
    reduce(typed, key);
    size_t longest = 0;
    for (CardCursor at = {0}; next_card(&at);) {
        size_t length = strlen(at.key);
        if (length <= longest || strncmp(key, at.key, length) != 0) continue;
        if (isdigit((unsigned char)key[length - 1]) && isdigit((unsigned char)key[length])) continue;
        longest = length;
        *card = at.card;
    }
    return longest;
}

// A name that holds what was typed, as "RTX 3060" holds "3060", is nearer than any misspelling.
static size_t distance_to(const char *typed_key, const char *key) {
    return strlen(typed_key) > 2 && strstr(key, typed_key) ? 0 : edit_distance(typed_key, key);
}

bool card_suggest(Text *out, const char *typed) {
    enum { MAX_SUGGESTED = 4 };
    char key[CARD_NAME_SIZE];
    reduce(typed, key);
    size_t least = strlen(key) / 3, count = 0;
    for (CardCursor at = {0}; next_card(&at);) least = min_u64(least, distance_to(key, at.key));
    for (CardCursor at = {0}; count < MAX_SUGGESTED && next_card(&at);)
        if (distance_to(key, at.key) == least)
            text_printf(out, "%s'%s' (%s)", count++ ? " or " : "did you mean ", at.card.name, at.card.profile->name);
    if (count) text_printf(out, "?");
    return count;
}

const char *card_of(const Profile *profile) {
    return *settings()->card && strcmp(settings()->device, profile->name) == 0 ? settings()->card : profile->card;
}

void describe_arch_flag(Text *text, unsigned architecture) {
    static const struct {
        unsigned newest_architecture;
        const char *toolkits;
    } spans[] = {{10, "6.0 or older"},
                 {13, "6.5 or older"},
                 {21, "8.0 or older"},
                 {32, "10.2 or older"},
                 {37, "11.8 or older"},
                 {72, "12.9 or older"},
                 {87, NULL},
                 {88, "13.0 or newer"},
                 {90, NULL},
                 {100, "12.8 or newer"},
                 {103, "12.9 or newer"},
                 {107, "13.5 or newer"},
                 {110, "13.0 or newer"},
                 {120, "12.8 or newer"},
                 {UINT32_MAX, "12.9 or newer"}};
    __auto_type span = spans;
    while (span->newest_architecture < architecture) span++;
    text_printf(text, "-arch=sm_%u", architecture);
    if (span->toolkits) text_printf(text, " (which needs CUDA %s)", span->toolkits);
}
