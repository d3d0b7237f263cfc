#pragma once

enum { HOST_PAGE = 4096, CACHE_LINE = 64 };
