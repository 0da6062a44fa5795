warmroute_library(PUBLIC warmroute_runtime PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::prometheus)

include(${PROJECT_SOURCE_DIR}/cmake/dashboard.cmake)
warmroute_embed_dashboard(warmroute_admin)
